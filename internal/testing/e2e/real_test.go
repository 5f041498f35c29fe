//go:build linux && e2e && systems

package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// realPatience lets an emulated machine unpack a real image.
const realPatience = time.Hour

// publishedAs has the patterns of the names that Fedora CoreOS gives its files.
var publishedAs = map[string]string{
	"kernel": "*-live-kernel*", "initramfs.img": "*-live-initramfs*.img", "rootfs.img": "*-live-rootfs*.img",
}

// TestRealRelease is make e2e-real. RELEASE is a folder, or the arguments of pilotlight assets pull.
func TestRealRelease(t *testing.T) {
	release := os.Getenv("RELEASE")
	if release == "" {
		t.Fatal("name a release, as in: make e2e-real RELEASE='flatcar stable', or RELEASE=/path/to/its/folder")
	}
	if first := strings.Fields(release)[0]; first == flatcar.name || first == fedora.name {
		release = pull(t, strings.Fields(release))
	}
	sys, folder := gather(t, release)
	testRelease(t, sys, folder)
}

// gather returns the system that a folder has, and a folder with its files under the lab's names.
func gather(t *testing.T, release string) (system, string) {
	if !filepath.IsAbs(release) {
		release = lab.Path(t, release)
	}
	sys, folder := fedora, t.TempDir()
	if found, _ := filepath.Glob(filepath.Join(release, "flatcar_*")); found != nil {
		sys = flatcar
	}
	for _, name := range sys.files() {
		found, _ := filepath.Glob(filepath.Join(release, name))
		if pattern := publishedAs[name]; found == nil && pattern != "" {
			found, _ = filepath.Glob(filepath.Join(release, pattern))
		}
		if found == nil {
			t.Fatalf("%s has no %s; docs/testing.md lists the files of a release", release, name)
		}
		st.Must(t, os.Symlink(found[0], filepath.Join(folder, name))) // the shortest name, so not a signature
	}
	return sys, folder
}

// pull runs assets pull against a server on loopback, as the lab has no way out, and returns a folder of the files.
func pull(t *testing.T, args []string) string {
	server, folder := st.Start(t, nil), t.TempDir()
	var printed bytes.Buffer
	pinned := filepath.Join(t.TempDir(), "profile.yaml") // which asks for the disk's image too
	st.Must(t, os.WriteFile(pinned, []byte(st.Read(t, lab.Path(t, "examples/"+args[0]+"-install/"+system{name: args[0]}.profile()))), 0o600))
	args = append([]string{"pilotlight", "assets", "pull", "--json", "--pin", pinned, "--state-path", server.Config.StatePath}, args...)
	if cli.Run(t.Context(), cli.Process{Args: args, Getenv: func(string) string { return "" }, Stdout: &printed, Stderr: os.Stderr}) != 0 {
		t.Fatal("the release cannot be pulled")
	}
	var profile profiles.Profile
	st.Must(t, json.Unmarshal(printed.Bytes(), &profile))
	// The server gives out only the images that a definition names.
	if reply := server.API(http.MethodPut, "/profiles/pulled", printed.String()); reply.Status >= http.StatusBadRequest {
		t.Fatalf("its profile is refused: %s", reply.Body)
	}
	for _, image := range profile.Images {
		download(t, server.BootURL+image.Path(), filepath.Join(folder, path.Base(image.URL)))
	}
	return folder
}

func download(t *testing.T, url, to string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	st.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	st.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s answers %s", url, response.Status)
	}
	file, err := os.Create(to)
	st.Must(t, err)
	_, err = io.Copy(file, response.Body)
	st.Must(t, err)
	st.Must(t, file.Close())
}

// testRelease asks nothing of the machine but what the server sees, as a real system has none of the lab's tools.
func testRelease(t *testing.T, sys system, release string) {
	await := func(s *site, vm *lab.VM) {
		s.check(s.startWait(vm.MAC, lifecycle.Ready, realPatience).WaitFor(realPatience + time.Minute).Err())
		s.t.Log(s.server.MustCLI("events", vm.MAC))
	}
	t.Run("from memory", func(t *testing.T) {
		l := lab.New(t)
		s := &site{l, t, l.NewServer(lab.ServerConfig{Data: lab.Path(t, "examples/hello")})}
		s.serveAsAssets(sys, release)
		const diskless = "profiles/diskless.yaml"
		kernel, initrd, args := "flatcar_production_pxe.vmlinuz", "flatcar_production_pxe_image.cpio.gz", "flatcar.first_boot=1"
		own := []string{kernel, initrd, args}
		if sys == fedora {
			kernel, initrd = "kernel", "initramfs.img"
			args = "ignition.firstboot ignition.platform.id=metal coreos.live.rootfs_url=${pilotlight_url}/assets/fedora-coreos/rootfs.img"
		}
		for i, with := range []string{sys.name + "/" + kernel, sys.name + "/" + initrd, args + " console=ttyS0"} {
			s.edit(diskless, own[i], with)
		}
		s.server.Start()
		s.StartDHCP()
		await(s, s.BootVM(lab.VMConfig{MAC: "52:54:00:a1:9c:ae", Blank: 1, Large: true}))
	})
	t.Run("through an install", func(t *testing.T) {
		s := newInstallSite(t, lab.New(t), sys, release)
		s.server.Start()
		s.StartDHCP()
		vm := s.BootVM(lab.VMConfig{MAC: sys.mac, Firmware: lab.UEFI, Blank: 1, Large: true})
		await(s, vm)
		if !s.machine(vm.MAC).Installed {
			t.Error("it is ready, and was not installed")
		}
	})
}
