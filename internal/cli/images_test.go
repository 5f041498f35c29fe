package cli_test

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// publisher signs with a subkey, as Flatcar does.
type publisher struct {
	*openpgp.Entity
	config *packet.Config
}

// newPublisher makes a key two years ago, whose subkey lasted an hour.
func newPublisher(t *testing.T) publisher {
	then := time.Now().AddDate(-2, 0, 0)
	config := &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, Time: func() time.Time { return then }}
	key, err := openpgp.NewEntity("a publisher", "", "", config)
	st.Must(t, err)
	config.KeyLifetimeSecs = 3600
	st.Must(t, key.AddSigningSubkey(config))
	return publisher{key, config}
}

func (p publisher) sign(t *testing.T, content string) string {
	var signature strings.Builder
	st.Must(t, openpgp.DetachSign(&signature, p.Entity, strings.NewReader(content), p.config))
	return signature.String()
}

func (p publisher) armoured(t *testing.T) string {
	var text strings.Builder
	block, err := armor.Encode(&text, openpgp.PublicKeyType, nil)
	st.Must(t, err)
	st.Must(t, errors.Join(p.Serialize(block), block.Close()))
	return text.String() + "\n"
}

// downloadSite is laid out as Flatcar's and Fedora CoreOS's are. Each image contains its own path.
func downloadSite(t *testing.T, by publisher, changes st.Files) string {
	files := st.Files{"/keys": by.armoured(t)}
	for _, board := range []string{"/amd64-usr/", "/arm64-usr/"} {
		files[board+"current/version.txt"] = "FLATCAR_BUILD=4230\nFLATCAR_VERSION=4230.2.1\nFLATCAR_VERSION_ID=4230.2.1\nFLATCAR_BUILD_ID=\"2025-07-08-1200\"\n"
		for _, name := range []string{"flatcar_production_pxe.vmlinuz", "flatcar_production_pxe_image.cpio.gz", "flatcar_production_image.bin.bz2"} {
			path := board + "4230.2.1/" + name
			files[path], files[path+".sig"] = path, by.sign(t, path)
			files[path+".DIGESTS"] = fmt.Sprintf("# MD5 HASH\n%x  %s\n# SHA512 HASH\n%x  %[2]s\n", md5.Sum([]byte(path)), name, sha512.Sum512([]byte(path)))
		}
	}
	var pxe []string
	for _, part := range []string{"kernel", "initramfs", "rootfs"} {
		path := "/prod/streams/stable/builds/42.20250623.3.1/x86_64/fedora-coreos-live-" + part
		files[path], files[path+".sig"] = path, by.sign(t, path)
		pxe = append(pxe, fmt.Sprintf(`%q: {"location": "https://builds.coreos.fedoraproject.org%s", "signature": "s", "sha256": "%x"}`, part, path, sha256.Sum256([]byte(path))))
	}
	files["/streams/stable.json"] = `{"stream": "stable", "architectures": {"x86_64": {"artifacts": {"metal": {"release": "42.20250623.3.1",
		"formats": {"iso": {"disk": {}}, "pxe": {` + strings.Join(pxe, ",") + `}}}}}}}`
	files = files.With(changes)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if files[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(files[r.URL.Path]))
	}))
	t.Cleanup(site.Close)
	return fmt.Sprintf(" --mirror %s --keys %[1]s/keys --fingerprint %x", site.URL, by.PrimaryKey.Fingerprint)
}

func TestPulledReleaseBootsByItsPrintedProfile(t *testing.T) {
	for line, want := range map[string]string{
		"flatcar stable":           "/amd64-usr/4230.2.1/flatcar_production_pxe.vmlinuz",
		"flatcar lts --arch arm64": "/arm64-usr/4230.2.1/flatcar_production_pxe.vmlinuz",
		"fedora-coreos stable":     "/prod/streams/stable/builds/42.20250623.3.1/x86_64/fedora-coreos-live-kernel",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			s := st.Start(t, nil)
			term := at(t, s)
			profile := term.run("assets pull "+line+downloadSite(t, newPublisher(t), nil), 0, "[####################]", "ready", "the kernel is signed by")
			term.run("assets prune --dry-run", 0, want, "would remove")
			term.run("apply "+folder(t, st.Files{"profiles/os.yaml": profile, "groups/all.yaml": "profile: os\n"}), 0)
			script := strings.Fields(s.Get("/ipxe").Body)
			if got := s.Do(http.MethodGet, script[2], ""); got.Body != want {
				t.Errorf("the kernel of %q is %v", script, got)
			}
			term.run("assets prune", 0, "removed 0 images")
			term.run("assets list", 0, want, "ready", `profile "os"`)
			term.run("assets pull", 0, "has every image that the definitions name")
		})
	}
}

func TestPullPinsAReleaseInAProfile(t *testing.T) {
	for system, version := range map[string]string{"flatcar": "4230.2.1", "fedora-coreos": "42.20250623.3.1"} {
		s := st.New(t, nil)
		s.Config.DataPath = t.TempDir()
		st.Must(t, os.CopyFS(s.Config.DataPath, os.DirFS("../../examples/"+system+"-install")))
		s.Start()
		term, file := at(t, s), s.Config.DataPath+"/profiles/"+system+".yaml"
		before, script := st.Read(t, file), "/ipxe?mac="+string(term.machine("node1").MAC)
		if reply := s.Get(script); reply.Status != http.StatusServiceUnavailable || !strings.Contains(reply.Body, "--pin FILE") {
			t.Errorf("with placeholders, its machine gets %v", reply)
		}
		project, pull := newPublisher(t), "assets pull "+system+" stable --pin "+file
		term.run(pull+downloadSite(t, project, st.Files{"/keys": newPublisher(t).armoured(t)}), 1, "no key that is pinned")
		term.run(pull+" --pin "+s.Config.DataPath+"/groups/node1.yaml", 1, `node1.yaml has no image "kernel"`)
		other := map[string]string{"flatcar": "fedora-coreos", "fedora-coreos": "flatcar"}[system]
		term.run("assets pull "+other+" stable --pin "+file, 1, "installs "+system)
		if st.Read(t, file) != before {
			t.Error("a pull that failed has changed the file")
		}
		term.run(pull+downloadSite(t, project, nil), 0, "pinned", version)
		after := st.Read(t, file)
		kept, _, _ := strings.Cut(before, "images:\n")
		if !strings.HasPrefix(after, kept) || strings.Count(after, version) != 3 {
			t.Errorf("the profile has become\n%s", after)
		}
		st.Contains(t, s.Get(script).Body, "/images/")
	}
	at(t, st.Start(t, nil)).run("assets pull --pin a.yaml", 2, "needs a system")
}

func TestPullPrintsNoProfileForWhatItCannotCheck(t *testing.T) {
	term := at(t, st.Start(t, nil))
	const kernel = "/amd64-usr/4230.2.1/flatcar_production_pxe.vmlinuz"
	project, forger := newPublisher(t), newPublisher(t)
	forged := st.Files{kernel: "forged", kernel + ".DIGESTS": fmt.Sprintf("%x  flatcar_production_pxe.vmlinuz", sha512.Sum512([]byte("forged")))}
	revoked := *project.Entity
	revoked.Subkeys = slices.Clone(project.Subkeys)
	st.Must(t, revoked.RevokeSubkey(&revoked.Subkeys[1], packet.KeyCompromised, "", nil))
	for _, c := range []struct {
		line    string
		changes st.Files
		status  int
		want    string
	}{
		{"flatcar stable", st.Files{kernel: "tampered"}, 1, "not what its digest says"},
		{"flatcar stable", forged, 1, "fails its signature"},
		{"flatcar stable", forged.With(st.Files{kernel + ".sig": forger.sign(t, "forged")}), 1, "none of the keys made it"},
		{"flatcar stable", forged.With(st.Files{kernel + ".sig": forger.sign(t, "forged"), "/keys": project.armoured(t) + forger.armoured(t)}), 1, "which is not pinned"},
		{"flatcar stable", st.Files{"/keys": forger.armoured(t)}, 1, "has no key that is pinned"},
		{"flatcar stable", st.Files{"/keys": publisher{Entity: &revoked}.armoured(t)}, 1, "revoked"},
		{"flatcar stable", st.Files{"/keys": "<html>"}, 1, "has no OpenPGP public key"},
		{"flatcar stable", st.Files{kernel + ".sig": ""}, 1, "no image is used without its signature"},
		{"flatcar stable", st.Files{kernel + ".sig": "<html>"}, 1, "fails its signature"},
		{"flatcar stable --fingerprint 0593B34A", nil, 2, "all 40 hex digits"},
		{"flatcar stable", st.Files{kernel + ".DIGESTS": "# MD5 HASH\n"}, 1, "has no SHA-512"},
		{"flatcar stable", st.Files{"/amd64-usr/current/version.txt": "FLATCAR_VERSION=../../x"}, 1, "names no FLATCAR_VERSION"},
		{"fedora-coreos stable", st.Files{"/streams/stable.json": "<html>"}, 1, "is not the metadata"},
		{"fedora-coreos next", nil, 1, "answers 404"},
		{"fedora-coreos stable --arch arm64", nil, 1, "no bare-metal release for aarch64"},
		{"flatcar", nil, 2, "stable, beta, alpha, lts"},
		{"ubuntu stable", nil, 2, "flatcar or fedora-coreos"},
	} {
		if out := term.run("assets pull "+c.line+downloadSite(t, project, c.changes), c.status, c.want); out != "" {
			t.Errorf("%s printed %s", c.line, out)
		}
	}
}

func TestExplainPrintsAGroupForAStranger(t *testing.T) {
	files := st.Cluster(1)
	out := at(t, nil).run("explain 52:54:00:AA:BB:CC --dir "+folder(t, files), 0, "choose one: node")
	_, group, _ := strings.Cut(out, "# To boot it")
	at(t, nil).run("check "+folder(t, files.With(st.Files{"groups/new.yaml": "#" + group})), 0, "groups/new.yaml:3: warning: profile: is missing")
	group = strings.Replace(group, "profile:", "profile: node", 1)
	at(t, nil).run("explain 52:54:00:AA:BB:CC --dir "+folder(t, files.With(st.Files{"groups/new.yaml": "#" + group})), 0, "new, which selects")
}
