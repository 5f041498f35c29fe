package cli_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const mediaSubnet = "{cidr: 10.0.0.0/24, router: 10.0.0.1, dns: [10.0.0.2]}"

// withMedia starts a server that can make images, with a stand-in for iPXE.
func withMedia(t *testing.T, files st.Files) *st.Server {
	s := st.New(t, files.With(st.Files{"subnets/s.yaml": mediaSubnet}))
	s.Config.LoaderPaths, s.Config.Advertise = []string{folder(t, st.Files{"ipxe.efi": "runs autoexec.ipxe"})}, "boot.invalid"
	s.Start()
	return s
}

func TestAStaticAddressCarriesFromTheMediaToTheSystem(t *testing.T) {
	t.Parallel()
	s := withMedia(t, st.Cluster(1).With(st.Files{
		"groups/node1.yaml":  st.Group(1, "address: 10.0.0.5"),
		"profiles/node.yaml": "boot: {kernel: 'http://images.invalid/k', args: [ip=dhcp]}\nignition_id: node.yaml\nbundles: [pki]\n",
	}))
	term, file := at(t, s), filepath.Join(t.TempDir(), "node1.iso")
	term.run("media node1 "+file, 0, "does not boot under bios", "It has no secret")
	term.run("media node1 "+file, 1, "pass --replace")
	term.run("media node1", 2, "does not end in .iso")
	image := st.Read(t, file)
	st.Contains(t, image, "/ip 10.0.0.5\n", "/gateway 10.0.0.1\n", "boot.invalid", "pilotlight_media=static")
	if strings.Contains(image, st.Secret) || strings.Contains(image, s.Token) {
		t.Error("the image has a secret")
	}

	// The same machine may boot by PXE at another time, and must then ask DHCP.
	const argument, unit = "ip=10.0.0.5::10.0.0.1:255.255.255.0:::none:10.0.0.2 BOOTIF=01-52-54-00-00-00-01", "90-pilotlight.network"
	for _, static := range []bool{false, true, false} {
		query := "?mac=" + st.MAC(1)
		script := s.Get("/ipxe" + query + map[bool]string{true: "&pilotlight_media=static"}[static]).Body
		if strings.Contains(script, argument) != static || strings.Contains(script, "ip=dhcp") == static {
			t.Errorf("with static %v, the script is:\n%s", static, script)
		}
		st.Eventually(t, "its config to follow", func() bool {
			return strings.Contains(s.Get("/ignition"+query).Body, unit) == static
		})
	}

	s.Edit(st.Files{"groups/node1.yaml": st.Group(1, "address: 10.9.0.5")})
	term.run("media --replace node1 "+file, 1, "is in no subnet")
	if st.Read(t, file) != image {
		t.Error("a failure has changed the file")
	}
}

func TestQuirk12ABMCGetsAPlainURLAndOneImageFromIt(t *testing.T) {
	t.Parallel()
	booted := make(chan string, 1)
	machine := &bmctest.Machine{MACs: []string{st.MAC(1)}, Switched: func(_ bool, from string) { booted <- from }}
	fake := bmctest.NewRedfish(t, machine, bmctest.Quirks{PlainURL: true})
	s := withMedia(t, st.Cluster(1).With(st.Files{
		"groups/node1.yaml": st.Group(1, "address: 10.0.0.5\nbmc: b1"), "bmcs/b1.yaml": bmcFile(fake.URL(), "boot: media"),
	}))
	at(t, s).run("power on node1", 0, "boots from media")
	_, token, _ := strings.Cut(<-booted, "/media/")
	path := "/media/" + token
	whole := s.API("GET", "/machines/node1/media", "").Body
	if part := s.Get(path, "Range", "bytes=32768-"); part.Status != http.StatusPartialContent || part.Body != whole[32768:] {
		t.Errorf("a range is answered with %d, and %d bytes", part.Status, len(part.Body))
	}
	if head := s.Do("HEAD", s.BootURL+path, ""); head.Status != http.StatusOK || head.Header.Get("Accept-Ranges") != "bytes" {
		t.Errorf("HEAD is answered with %d and %v", head.Status, head.Header)
	}
	s.Edit(st.Files{"groups/node1.yaml": st.Group(1, "address: 10.0.0.6\nbmc: b1")})
	st.Contains(t, s.Get(path).Body, "no longer the image")
}
