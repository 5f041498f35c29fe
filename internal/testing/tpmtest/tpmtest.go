// Package tpmtest makes TPMs for tests with swtpm, and speaks to them with tpm2-tools.
package tpmtest

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TPM is a TPM 2.0 whose state outlives its power.
type TPM struct {
	// State is its folder, which a lab's machine can be given while it is off here.
	State string

	t       testing.TB
	sockets string
	process *exec.Cmd
}

func check(t testing.TB, err error, output ...byte) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v; this needs swtpm, swtpm-tools and tpm2-tools, which make guest installs\n%s", err, output)
	}
}

// New returns one that is off, and has no certificate.
func New(t testing.TB) *TPM {
	t.Helper()
	sockets, err := os.MkdirTemp("", "tpm") //nolint:usetesting // a socket's path must be short
	check(t, err)
	tpm := &TPM{State: t.TempDir(), t: t, sockets: sockets}
	t.Cleanup(func() {
		tpm.Off()
		_ = os.RemoveAll(sockets)
	})
	return tpm
}

// Vendor is a maker of TPMs, with an authority of its own.
type Vendor struct {
	t      testing.TB
	folder string
}

// NewVendor returns one that has made no TPM.
func NewVendor(t testing.TB) Vendor {
	t.Helper()
	v := Vendor{t, t.TempDir()}
	for name, text := range map[string]string{
		"ca.conf":    "statedir = @\nsigningkey = @/key.pem\nissuercert = @/issuer.pem\ncertserial = @/serial\n",
		"ca.options": "",
		"setup.conf": "create_certs_tool = /usr/bin/swtpm_localca\n" +
			"create_certs_tool_config = @/ca.conf\ncreate_certs_tool_options = @/ca.options\n",
	} {
		check(t, os.WriteFile(filepath.Join(v.folder, name), []byte(strings.ReplaceAll(text, "@", v.folder)), 0o600))
	}
	return v
}

// Make returns a TPM with certificates for an RSA key and a P-384 one. The flags are for swtpm_setup.
func (v Vendor) Make(flags ...string) *TPM {
	v.t.Helper()
	tpm := New(v.t)
	output, err := exec.Command("swtpm_setup", append([]string{"--tpm2", "--tpmstate", tpm.State, "--create-ek-cert",
		"--config", filepath.Join(v.folder, "setup.conf")}, flags...)...).CombinedOutput()
	check(v.t, err, output...)
	return tpm
}

// Root and Issuer return the certificates of a vendor that has made a TPM, in PEM.
func (v Vendor) Root() string   { return v.read("swtpm-localca-rootca-cert.pem") }
func (v Vendor) Issuer() string { return v.read("issuer.pem") }

func (v Vendor) read(name string) string {
	v.t.Helper()
	data, err := os.ReadFile(filepath.Join(v.folder, name))
	check(v.t, err)
	return string(data)
}

// TCTI is the value of TPM2TOOLS_TCTI that reaches it while it is on.
func (tpm *TPM) TCTI() string { return "swtpm:path=" + tpm.socket() }

func (tpm *TPM) socket() string { return filepath.Join(tpm.sockets, "s") }

// Boot cuts its power, if it has any, and starts it as firmware would.
func (tpm *TPM) Boot() {
	tpm.t.Helper()
	tpm.Off()
	tpm.process = exec.Command("swtpm", "socket", "--tpm2", "--tpmstate", "dir="+tpm.State,
		"--flags", "not-need-init,startup-clear",
		"--server", "type=unixio,path="+tpm.socket(), "--ctrl", "type=unixio,path="+tpm.socket()+".ctrl")
	check(tpm.t, tpm.process.Start())
	for tick, deadline := time.Tick(5*time.Millisecond), time.Now().Add(time.Minute); ; <-tick {
		conn, err := net.Dial("unix", tpm.socket()+".ctrl")
		if err == nil || time.Now().After(deadline) {
			check(tpm.t, err)
			_ = conn.Close()
			return
		}
	}
}

// Off cuts its power with no warning.
func (tpm *TPM) Off() {
	if tpm.process != nil && tpm.process.Process != nil {
		_ = tpm.process.Process.Kill() // it may have ended
		_ = tpm.process.Wait()
	}
	tpm.process = nil
}

// Run runs a script of tpm2-tools' commands, and returns its output. A TPM that was off is off again afterwards.
func (tpm *TPM) Run(script string) string {
	tpm.t.Helper()
	if tpm.process == nil {
		tpm.Boot()
		defer tpm.Off()
	}
	cmd := exec.Command("bash", "-ec", script+"\ntpm2 flushcontext --transient-object")
	var complaints strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = tpm.sockets, append(os.Environ(), "TPM2TOOLS_TCTI="+tpm.TCTI()), &complaints
	output, err := cmd.Output()
	check(tpm.t, err, []byte(complaints.String())...)
	return string(output)
}

// Hash returns the pin of a kind of endorsement key, such as rsa or ecc384, found as the manual says.
func (tpm *TPM) Hash(kind string) string {
	tpm.t.Helper()
	der := tpm.Run("tpm2 createek -G " + kind + " -c ek.ctx -u ek.der -f der >/dev/null; cat ek.der")
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(der)))
}
