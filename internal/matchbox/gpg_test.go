//go:build e2e

package matchbox_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// keyring is a home for the real gpg.
type keyring struct {
	t                *testing.T
	home, passphrase string
}

func newKeyring(t *testing.T, passphrase string) keyring {
	home, err := os.MkdirTemp("", "gpg") // short, as it contains the agent's socket
	st.Must(t, err)
	t.Cleanup(func() {
		st.Must(t, exec.Command("gpgconf", "--homedir", home, "--kill", "all").Run())
		st.Must(t, os.RemoveAll(home))
	})
	st.Write(t, home, st.Files{"gpg-agent.conf": "s2k-count 65536\n"})
	return keyring{t, home, passphrase}
}

func (k keyring) try(args ...string) (string, error) {
	cmd := exec.Command("gpg", append([]string{"--homedir", k.home, "--batch", "--pinentry-mode", "loopback", "--passphrase", k.passphrase}, args...)...)
	cmd.Dir = k.home
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (k keyring) run(args ...string) string {
	k.t.Helper()
	out, err := k.try(args...)
	if err != nil {
		k.t.Fatalf("gpg %s: %v\n%s", args, err, out)
	}
	return out
}

func TestGPGVerifiesEverySignature(t *testing.T) {
	for name, c := range map[string]struct {
		passphrase, algorithm, use string
		export                     []string
	}{
		"RSA":              {"", "rsa2048", "sign", []string{"--export-secret-keys"}},
		"locked, armoured": {"open sesame", "ed25519", "sign", []string{"--armor", "--export-secret-keys"}},
		"only a subkey":    {"", "rsa2048", "cert", []string{"--export-secret-subkeys"}},
		"a locked subkey":  {"open sesame", "ed25519", "cert", []string{"--export-secret-subkeys"}},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKeyring(t, c.passphrase)
			k.run("--quick-generate-key", "boot@example.com", c.algorithm, c.use)
			if c.use == "cert" {
				_, after, _ := strings.Cut(k.run("--with-colons", "--list-keys"), "fpr:::::::::")
				k.run("--quick-add-key", after[:40], c.algorithm, "sign")
			}
			k.run(append([]string{"--output", "ring"}, c.export...)...)

			s := st.New(t, everyRoute())
			s.Config.KeyRingPath = filepath.Join(k.home, "ring")
			if c.passphrase != "" {
				if err := s.TryStart(); err == nil || !strings.Contains(err.Error(), "MATCHBOX_PASSPHRASE") {
					t.Fatalf("without the passphrase: %v", err)
				}
			}
			s.Config.Passphrase = c.passphrase
			s.Start()
			for route := range strings.FieldsSeq("/boot.ipxe /boot.ipxe.0 /ipxe /grub /ignition /generic /cloud /metadata") {
				for _, suffix := range []string{".sig", ".asc"} {
					st.Write(t, k.home, st.Files{"body": expect(t, s, route+asNode, http.StatusOK), "signature": expect(t, s, route+suffix+asNode, http.StatusOK)})
					st.Contains(t, k.run("--verify", "signature", "body"), "Good signature")
				}
			}
			st.Write(t, k.home, st.Files{"body": expect(t, s, "/metadata"+asNode+"&more=1", http.StatusOK)})
			if out, err := k.try("--verify", "signature", "body"); err == nil {
				t.Errorf("another body passes too:\n%s", out)
			}
			expect(t, s, "/ignition.sig?rack=other", http.StatusNotFound, "no group")
		})
	}
}

func TestKeyRingWithoutASecretKeyStopsTheStart(t *testing.T) {
	k, s := newKeyring(t, ""), st.New(t, nil)
	k.run("--quick-generate-key", "boot@example.com", "ed25519", "sign")
	k.run("--output", "ring", "--export")
	s.Config.KeyRingPath = filepath.Join(k.home, "ring")
	if err := s.TryStart(); err == nil || !strings.Contains(err.Error(), "--export-secret-keys") {
		t.Errorf("got %v", err)
	}
}
