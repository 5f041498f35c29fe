//go:build linux && e2e

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// fetchConfig returns what /ignition gives a host that claims to be the machine.
func (s *site) fetchConfig(from *lab.Host, mac string) string {
	s.t.Helper()
	result := from.Run("curl", "--fail", "--silent", "--show-error", lab.BootURL+"/ignition?mac="+mac)
	s.check(result.Err())
	return result.Stdout
}

func rawConfig(version string) string {
	return `{"ignition": {"version": "` + version + `"}, "passwd": {"users": [{"name": "etcd"}]},
		"storage": {"files": [{"path": "/etc/users-own", "contents": {"source": "data:,kept"}}]}}`
}

func TestIgnitionSpecs(t *testing.T) {
	t.Parallel()
	run := sample(t, "3.0.0", "3.6.0", "replace")
	type spec struct{ version, config, release string }
	replacing := `{"ignition": {"version": "3.2.0", "config": {"replace": {"source": "data:;base64,` +
		base64.StdEncoding.EncodeToString([]byte(rawConfig("3.4.0"))) + `"}}}}`
	specs := map[string]spec{
		"replace":        {"3.2.0", replacing, "once"},
		"replace-always": {"3.2.0", replacing, "always"},
	}
	for minor := range 7 {
		version := fmt.Sprintf("3.%d.0", minor)
		specs[version] = spec{version, rawConfig(version), "once"}
	}
	for name, spec := range specs {
		run(name, func(t *testing.T) {
			s := newSite(t, members(1, "{members: 1, command: cp "+secretPath+" /var/seen}", "release: "+spec.release), files{
				"ignition/raw.ign":   spec.config,
				"profiles/node.yaml": profile + "ignition_id: raw.ign\nbundles: [pki]",
			})
			node := s.boot(1)
			s.await(lifecycle.Ready, node.MAC)
			s.expect(node.Machine, "cat /etc/users-own /var/seen", "kept"+secret)

			var served struct{ Ignition struct{ Version string } }
			s.check(json.Unmarshal([]byte(s.fetchConfig(node.Host, node.MAC)), &served))
			if served.Ignition.Version != spec.version {
				t.Errorf("the config was served as spec %s", served.Ignition.Version)
			}
		})
	}
}

func TestEveryKindOfFile(t *testing.T) {
	t.Parallel()
	const awkward = `/srv/a folder/it's "$(touch injected)" $HOME [*] \n é `
	binary := make([]byte, 256)
	for i := range binary {
		binary[i] = byte(i)
	}
	s := newSite(t, files{
		groupPath(1):                 group(1, "bundles: [kinds]"),
		"bundles/src/binary":         string(binary),
		"bundles/src/tree/top":       "top",
		"bundles/src/tree/a b/$c/'d": "deep",
		"bundles/src/large":          "",
		"bundles/kinds.yaml": fmt.Sprintf(`
directories:
  - {path: /srv/data, mode: "2750", owner: etcd, group: "4000"}
files:
  - {path: /srv/binary, source: src/binary}
  - {path: /srv/empty, content: ""}
  - {path: /srv/tree, source: src/tree/, mode: "0640", owner: etcd, group: etcd}
  - {path: /srv/large, source: src/large}
  - {path: /srv/setuid, content: x, mode: "4755", owner: "1234", group: "5678"}
  - {path: %q, content: "$(false) %%n", mode: "0600"}
script: cp /srv/tree/top /srv/from-script
`, awkward),
	})
	s.server.Stop()
	large, err := os.Create(filepath.Join(s.server.DataPath, "bundles/src/large"))
	s.check(err)
	digest := sha256.New()
	_, err = io.CopyN(io.MultiWriter(large, digest), rand.NewChaCha8([32]byte{}), 200e6)
	s.check(err)
	s.check(large.Close())
	s.server.Start()

	node := s.boot(1)
	s.await(lifecycle.Ready, node.MAC)
	for path, want := range map[string]string{
		"/srv/binary": string(binary), "/srv/empty": "", "/srv/tree/top": "top", "/srv/tree/a b/$c/'d": "deep",
		awkward: "$(false) %n", "/srv/from-script": "top",
	} {
		if got, err := node.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("%s contains %q (%v), want %q", path, got, err, want)
		}
	}
	s.expect(node.Machine, "sha256sum </srv/large", fmt.Sprintf("%x  -", digest.Sum(nil)))
	s.expect(node.Machine, `cd /srv && stat -c '%a %U %g' data && stat -c '%a %u %g' binary setuid a\ folder/* && stat -c '%a %U %G' tree/a\ b tree/top`,
		"2750 etcd 4000\n644 0 0\n4755 1234 5678\n600 0 0\n755 etcd etcd\n640 etcd etcd")
	s.expect(node.Machine, "find / -xdev -name injected -o -name .pilotlight-tmp", "")
	node.Until(`systemctl is-active pilotlight-assets.target && [ -z "$(ls /var/lib/pilotlight/staged)" ]`)
}
