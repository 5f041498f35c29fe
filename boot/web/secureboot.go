package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// A signed GRUB can load no module, and may have no HTTP. So all that it needs is
// also served by TFTP: a first config, the machine's own, the assets and the images.

// GRUBFiles returns a function that opens, for TFTP, the files that GRUB asks for.
func GRUBFiles(cfg Config) func(name string, client, local netip.Addr) (io.ReadSeekCloser, bool) {
	s := newServer(cfg)
	return func(name string, client, local netip.Addr) (io.ReadSeekCloser, bool) {
		folder, rest, _ := strings.Cut(name, "/")
		switch labels, isMachine := strings.CutPrefix(name, compose.GRUBMachineFolder); {
		case isMachine:
			return assets.NewReader(s.machineConfig(labels, client, local)), true
		case folder == "assets":
			f, _, err := compose.OpenAsset(s.AssetFolders, rest)
			return f, s.sawGRUBFile(client, "/"+name, err)
		case folder == "images":
			digest, _, _ := strings.Cut(rest, "/")
			f, err := s.openImage(context.Background(), digest)
			return f, s.sawGRUBFile(client, "/"+name, err)
		case path.Base(name) == "grub.cfg": // each distribution's GRUB looks in another folder
			return assets.NewReader([]byte(compose.FirstGRUBConfig)), true
		}
		return nil, false
	}
}

// sawGRUBFile takes a file that was opened to be fetched, because GRUB reads each in several broken-off transfers.
func (s *server) sawGRUBFile(client netip.Addr, name string, err error) (found bool) {
	if err != nil {
		name = printable(name, maxFound)
		s.see(lifecycle.Sighting{Step: lifecycle.StepImage, Address: client, Path: name, Refusal: lifecycle.Fatal,
			Problem: "it asked by TFTP for " + name + ", which is not there; check the profile and --assets-path"})
		return false
	}
	s.Store.See(imageSighting("", client, name, false))
	s.Store.See(imageSighting("", client, name, true))
	return true
}

// machineConfig returns a config that does nothing for a machine that is held.
func (s *server) machineConfig(name string, client, local netip.Addr) []byte {
	const nothing = "true\n" // TFTP cannot say why, and GRUB mishandles an empty file
	query, unknown := s.queryOf(name)
	from := origin{ctx: context.Background(), path: "its GRUB config", query: query, peer: client, local: local, loader: true}
	m, err := s.identify(from)
	if errors.Is(err, store.ErrUnavailable) {
		return []byte(nothing)
	}
	var r reply
	if err == nil {
		err = m.checkLabels(unknown)
	}
	if err == nil {
		r, err = s.bootReply(m, compose.SignedGRUB)
	}
	s.record(m, lifecycle.StepScript, r, err)
	switch {
	case errors.Is(err, errNoGroup) && !s.WaitForGroup:
		return []byte(compose.StrangerGRUBConfig)
	case err != nil:
		return []byte(nothing)
	}
	return r.body
}

// queryOf turns a path into a query. It also returns the labels that iPXE would have sent, and GRUB could not.
func (s *server) queryOf(name string) (_ string, unknown []string) {
	query, values := url.Values{}, strings.SplitN(name, "/", 4)
	for i, key := range []string{"mac", "arch", "uuid", "serial"}[:len(values)] {
		query.Set(key, values[i])
	}
	unknown = []string{"hostname", "domain", "maker", "model"}
	if mac, err := groups.ParseMAC(values[0]); err == nil && query.Get("uuid") == "" { // GRUB has no smbios
		unknown = append(unknown, "uuid", "serial")
		s.Store.Read(func(v store.View) {
			if m := v.Record(mac); m != nil {
				query.Set("uuid", m.Seen.UUID)
			}
		})
	}
	return query.Encode(), unknown
}

// checkLabels holds a machine that might have had another group, had GRUB sent the unknown labels.
func (m machine) checkLabels(unknown []string) error {
	if m.onDisk {
		return nil
	}
	const unsure = "GRUB sent only {%s}, so there is no telling whether group %q"
	rival := m.snapshot.Index.MightMatch(m.labels, unknown...)
	if rival != nil && (m.Group == nil || rival.Outranks(m.Group)) {
		return fmt.Errorf(unsure+" is its own; "+
			"give it a group that selects its mac and outranks that one", m.labels, rival.ID)
	}
	if gone := m.snapshot.Vacant.MightHold(m.labels, m.Group, unknown...); gone != nil && m.Hold == "" {
		return fmt.Errorf(unsure+", which %s, was its own; it is held until --rpc-hold has passed, "+
			"or you run: pilotlight unhold %[2]q", m.labels, gone.ID, m.snapshot.Fate(gone))
	}
	return nil
}
