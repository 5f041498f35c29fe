//go:build peers

package cli_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// startSushy returns the address of OpenStack's Redfish emulator, and a function that reads a resource of it.
func startSushy(t *testing.T) (address string, read func(path string) string) {
	program, dir := os.Getenv("PEER_SUSHY_EMULATOR"), t.TempDir()
	if program == "" {
		t.Fatal("set PEER_SUSHY_EMULATOR to the path of sushy-emulator, from OpenStack's sushy-tools")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	st.Must(t, err)
	st.Must(t, free.Close())
	hash, err := bcrypt.GenerateFromPassword([]byte(bmctest.Password), bcrypt.MinCost)
	st.Must(t, err)
	identity := st.SelfSigned(t, filepath.Join(dir, "tls"))
	st.Write(t, dir, st.Files{"users": bmctest.Username + ":" + string(hash) + "\n", "config": fmt.Sprintf(
		"SUSHY_EMULATOR_STATE_DIR = %q\nSUSHY_EMULATOR_AUTH_FILE = %q\n", dir, filepath.Join(dir, "users"))})
	address = free.Addr().String()
	host, port, _ := net.SplitHostPort(address)
	cmd := exec.CommandContext(t.Context(), program, "--fake", "--config", filepath.Join(dir, "config"), "-i", host, "-p", port,
		"--ssl-certificate", identity.CertFile, "--ssl-key", identity.KeyFile)
	cmd.Env = append(os.Environ(), "TMPDIR="+dir)
	st.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: identity.Roots}}}
	read = func(path string) string {
		request, _ := http.NewRequestWithContext(t.Context(), "GET", "https://"+address+"/redfish/v1/"+path, nil)
		request.SetBasicAuth(bmctest.Username, bmctest.Password)
		reply, err := client.Do(request)
		if err != nil {
			return ""
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return string(body)
	}
	st.Eventually(t, "the emulator to listen", func() bool { return read("") != "" })
	return address, read
}

func TestPeerSushyTools(t *testing.T) {
	const system, mac = "Systems/27946b59-9e44-4fa7-8e91-f3527a1ef094", "00:5c:52:31:3a:9c" // its one fake machine
	address, read := startSushy(t)
	s := st.New(t, st.Cluster(1).With(st.Files{
		"bmcs/b1.yaml":      bmcFile("redfish://"+address, ""),
		"groups/node1.yaml": "{selector: {mac: '" + mac + "'}, profile: node, metadata: {hostname: node1}, bmc: b1}",
	}))
	s.Config.LoaderPaths, s.Config.Advertise = []string{folder(t, st.Files{"ipxe.efi": "runs autoexec.ipxe"})}, "localhost"
	s.Start()
	term := at(t, s)
	term.run("power on node1", 0, "boots from network")
	st.Contains(t, read(system), `"PowerState": "On"`, `"BootSourceOverrideTarget": "Pxe"`)
	for range 2 { // the second finds the first image in the drive
		term.run("power cycle node1 --boot media --yes", 0, "boots from media")
		st.Contains(t, read(system)+read(system+"/VirtualMedia/Cd"), `"PowerState": "On"`,
			`"BootSourceOverrideTarget": "Cd"`, `"Inserted": true`, "boot.iso")
	}
	term.run("power off node1 --yes", 0)
	st.Contains(t, read(system), `"PowerState": "Off"`)
}
