package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
	"github.com/pilotlight-boot/pilotlight/store"
)

// A signed GRUB can load no module, and may have no HTTP. So all that it needs is
// also served by TFTP: a first config, the machine's own, the assets and the images.

// machineFolder is followed by MAC/ARCH/UUID/SERIAL, as GRUB cannot escape a query.
const machineFolder = "grub/machine/"

// firstGRUBConfig is the same for every machine, and keeps trying as /boot.ipxe does.
const firstGRUBConfig = `smbios --type 1 --get-uuid 8 --set uuid
smbios --type 1 --get-string 7 --set serial
set buildarch="$grub_cpu"
while true; do
source "/` + machineFolder + `${net_default_mac}/${grub_cpu}/${uuid}/${serial}"
echo "Pilotlight: cannot boot ${net_default_mac} yet, and will try again. To see why, run: pilotlight machines ${net_default_mac}"
sleep 5
done
`

// GRUBFiles returns a function that opens, for TFTP, the files that GRUB asks for.
func GRUBFiles(cfg Config) func(name string, client, local netip.Addr) (io.ReadSeekCloser, bool) {
	s := newServer(cfg)
	return func(name string, client, local netip.Addr) (io.ReadSeekCloser, bool) {
		folder, rest, _ := strings.Cut(name, "/")
		switch {
		case strings.HasPrefix(name, machineFolder):
			return inMemory{bytes.NewReader(s.machineConfig(strings.TrimPrefix(name, machineFolder), client, local))}, true
		case folder == "assets":
			if f, _, err := findAsset(s.AssetFolders, rest); err == nil {
				s.sawImage(client, "/"+name)
				return f, true
			}
		case folder == "images":
			digest, file, _ := strings.Cut(rest, "/")
			if f, err := s.openImage(context.Background(), digest); err == nil {
				s.sawImage(client, file)
				return f, true
			}
		case path.Base(name) == "grub.cfg": // each distribution's looks in another folder
			return inMemory{bytes.NewReader([]byte(firstGRUBConfig))}, true
		}
		return nil, false
	}
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// machineConfig returns a config that does nothing for a machine that is held.
func (s *server) machineConfig(name string, client, local netip.Addr) []byte {
	const nothing = "true\n" // TFTP cannot say why, and GRUB takes an empty file badly
	query, unknown := s.queryOf(name)
	m, err := s.identify(origin{ctx: context.Background(), query: query, peer: client, local: local, loader: true})
	if err != nil {
		return []byte(nothing)
	}
	var r reply
	if m.onDisk {
		r = grubToDisk(m)
	} else if err = m.checkLabels(unknown); err == nil {
		r, err = s.bootReply(m, inSignedGRUB)
	}
	switch s.record(m, lifecycle.StepScript, r, err); {
	case errors.Is(err, errNoGroup) && !s.WaitForGroup:
		return []byte("echo \"Pilotlight: nothing to boot for ${net_default_mac}, so it goes on to its next boot device\"\nexit\n")
	case err != nil:
		return []byte(nothing)
	}
	return r.body
}

// queryOf also returns the labels that iPXE would have sent, and GRUB could not.
func (s *server) queryOf(name string) (_ string, unknown []string) {
	query, values := url.Values{}, strings.SplitN(name, "/", 4)
	for i, key := range []string{"mac", "arch", "uuid", "serial"}[:len(values)] {
		query.Set(key, values[i])
	}
	unknown = []string{"hostname", "domain"}
	if mac, err := groups.ParseMAC(values[0]); err == nil && query.Get("uuid") == "" { // it has no smbios command
		unknown = append(unknown, "uuid", "serial")
		s.Store.Read(func(v store.View) {
			if m := v.Record(mac); m != nil {
				query.Set("uuid", m.Seen.UUID)
			}
		})
	}
	return query.Encode(), unknown
}

// checkLabels holds a machine that might have had another group, had GRUB sent the
// unknown labels.
func (m machine) checkLabels(unknown []string) error {
	if rival := m.snapshot.Index.MightMatch(m.labels, unknown...); rival != nil && (m.Group == nil || rival.Outranks(m.Group)) {
		return fmt.Errorf("GRUB sent only {%s}, so there is no telling whether group %q is its own; give it a group that selects its mac and outranks that one", m.labels, rival.ID)
	}
	if gone := m.snapshot.Vacant.MightHold(m.labels, m.Group, unknown...); gone != nil && m.Hold == "" {
		return fmt.Errorf("GRUB sent only {%s}, so there is no telling whether group %q, which %s, was its own; it is held until --rpc-hold has passed, or you run: pilotlight unhold %[2]q",
			m.labels, gone.ID, m.snapshot.Fate(gone))
	}
	return nil
}

// GRUB returns the config that a machine gets under Secure Boot.
func (c Composer) GRUB(req ignition.Request) ([]byte, error) {
	boot, err := c.bootOf(req)
	if err != nil {
		return nil, err
	}
	return c.signedGRUB(req, boot)
}

// signedGRUB tries HTTP first, as an initrd takes minutes by TFTP.
func (Composer) signedGRUB(req ignition.Request, boot profiles.Boot) ([]byte, error) {
	if boot.Kernel == "" {
		return nil, errNoKernel(req.Plan.Profile)
	}
	devices := []string{""}
	if host, plain := strings.CutPrefix(req.Server.BootURL, "http://"); plain {
		devices = []string{"(http," + host + ")", ""}
	}
	config, foreign := "echo \"Pilotlight: loading the system\"\n", ""
	for _, device := range devices {
		kernel, initrds := grubFiles(req, boot, func(image string) string {
			file, own := profiles.OwnPath(strings.Replace(image, req.Server.BootURL, "", 1))
			if !own {
				foreign = profiles.Location(image)
			}
			if file, _, _ = strings.Cut(file, "?"); device == "" {
				file, _ = url.PathUnescape(file) // one that HTTP would refuse is not found either
			}
			return device + file
		})
		if initrds == "" {
			config += "if linux" + kernel + "; then boot; fi\n"
		} else {
			config += "if linux" + kernel + "; then if initrd" + initrds + "; then boot; fi; fi\n"
		}
	}
	if foreign != "" {
		return nil, fmt.Errorf("it runs GRUB, which cannot fetch %s; in profile %q, give a path below /assets/, or list the URL under images", foreign, req.Plan.Profile.ID)
	}
	return []byte(config), nil
}
