//go:build linux && e2e

package e2e

import (
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// publish serves files as a download site on the lab's network would. It returns each one's fields as
// YAML, and the count of requests.
func (s *site) publish(contents map[string][]byte) (pinned map[string]string, requests *atomic.Int64) {
	host, requests := s.AddHost(lab.HostConfig{Name: "mirror"}), new(atomic.Int64)
	listener := host.Listen(80)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // until the lab ends
			requests.Add(1)
			_, _ = w.Write(contents[r.URL.Path[1:]])
		}))
	}()
	pinned = map[string]string{}
	for name, content := range contents {
		pinned[name] = fmt.Sprintf("url: 'http://%s/%s', sha512: %x", host.Addr, name, sha512.Sum512(content))
		if strings.HasPrefix(name, "vmlinuz") {
			pinned[name] = fmt.Sprintf("url: 'http://%s/%s', sha256: %x", host.Addr, name, sha256.Sum256(content))
		}
	}
	return pinned, requests
}

func (s *site) read(file string) []byte {
	s.t.Helper()
	content, err := os.ReadFile(file)
	s.check(err)
	return content
}

// cachedProfile writes the profile "node" with its kernel and initrd in the image cache, and one file of
// its bundle too.
func (s *site) cachedProfile(more string) (requests *atomic.Int64) {
	pinned, requests := s.publish(map[string][]byte{"vmlinuz": s.read(s.Kernel()), "initrd.img": s.read(s.Initrd()), "tool": []byte("a published tool")})
	s.server.WriteData("bundles/pki.yaml", pki(secret, "- {path: /opt/tool, "+pinned["tool"]+"}"))
	s.server.WriteData("profiles/node.yaml", strings.NewReplacer("/assets/vmlinuz", "${images.kernel}", "[/assets/initrd.img]", `["${images.initrd}"]`).Replace(profile)+
		fmt.Sprintf("images: {kernel: {%s}, initrd: {%s}}\nignition_id: node.yaml\nbundles: [pki]\n%s\n", pinned["vmlinuz"], pinned["initrd.img"], more))
	s.eventually("the profile to be loaded", func() error { return mentions(s.server.MustCLI("assets", "list"), "/vmlinuz", "/tool") })
	return requests
}

func TestVMRelay(t *testing.T) {
	s := newSite(t, members(1, "{members: 1, command: note run}"))
	requests := s.cachedProfile("")
	s.StartDHCP()
	s.StartRelay()
	vm := s.BootVM(lab.VMConfig{MAC: mac(1), Firmware: lab.UEFI, Remote: true})
	// Beyond a router, its hardware address cannot be seen.
	flag := []string{"--boot-network", lab.RemoteNet + "0/24"}
	s.awaitProblem(vm.MAC, "none of the server's links", strings.Join(flag, " "))
	s.check(mentions(s.server.CLI(append([]string{"doctor"}, s.server.Flags()...)...).Stdout, strings.Join(flag, " ")))
	s.server.Stop()
	s.server.Args = flag
	s.server.Start()
	s.await(lifecycle.Ready, vm.MAC)
	s.expect(vm.Machine, "cat /opt/tool", "a published tool")
	if address := s.machine(vm.MAC).Address; !strings.HasPrefix(address, lab.RemoteNet) || requests.Load() != 3 {
		t.Errorf("it is at %s, and its three images took %d requests", address, requests.Load())
	}
	s.check(mentions(s.server.MustCLI("events", vm.MAC), "was offered ipxe.efi", "got ipxe.efi", "/boot.ipxe", "got the boot script", `asked for "/images/`, `/vmlinuz"`))
}
