package server

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/boot/dhcp"
	"github.com/pilotlight-boot/pilotlight/boot/tftp"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
	"github.com/pilotlight-boot/pilotlight/store"
)

const tftpPort = 69

// listenFirmware opens what firmware talks to: TFTP, and ProxyDHCP unless the site's
// own server does that job.
func (s *Server) listenFirmware(loaders *tftp.Loaders) error {
	cfg := &s.config
	if !cfg.NoProxyDHCP {
		if err := s.listenDHCP(loaders); err != nil {
			return err
		}
	}
	if err := s.listenTFTP(loaders); err != nil {
		return err
	}
	cfg.Log.Info("answering firmware", "interfaces", cfg.Interfaces, "proxy-dhcp", !cfg.NoProxyDHCP, "loaders", loaders.String())
	return nil
}

func (s *Server) listenDHCP(loaders *tftp.Loaders) error {
	cfg := &s.config
	advertise, _ := netip.ParseAddr(cfg.Advertise) // a host name goes only into URLs
	proxy, err := dhcp.Listen(dhcp.Config{
		Interfaces: cfg.Interfaces, Loopback: cfg.Rehearsal, Advertise: advertise, BootURL: s.boot.url(cfg.bootScheme(), cfg.Advertise),
		Loader: func(f dhcp.Firmware) (string, bool) { return loaders.Name(string(f)) },
		Shim: func(f dhcp.Firmware) (string, bool) {
			shim, _, ok := loaders.SecureBoot(string(f))
			return shim, ok
		},
		SecureBoot: s.secureBoot, Admit: s.admit, Observe: s.sawDHCP, Leased: s.sawLease, Log: cfg.Log,
	})
	if err == nil {
		s.DHCPAddress = proxy.Address()
		s.closeLater(proxy.Close)
		s.loops = append(s.loops, proxy.Serve)
	}
	return err
}

func (s *Server) listenTFTP(loaders *tftp.Loaders) error {
	cfg := &s.config
	address := netip.AddrPortFrom(interfaceHost(cfg.Interfaces), tftpPort)
	if cfg.Rehearsal {
		address = netip.MustParseAddrPort("127.0.0.1:0")
	}
	files, err := tftp.Listen(tftp.Config{
		Addresses: []netip.AddrPort{address},
		Loaders:   loaders, Open: s.grubFiles, Serves: (&ownAddresses{names: cfg.Interfaces}).has,
		Observe: func(t tftp.Transfer) { s.sawTFTP(loaders, t) }, Log: cfg.Log,
	})
	if err == nil {
		s.TFTPAddress = files.Addresses()[0]
		s.closeLater(files.Close)
		s.loops = append(s.loops, files.Serve)
	}
	return err
}

// labelsOf returns as many of a machine's labels as DHCP shows.
func labelsOf(v store.View, c dhcp.Client) groups.Labels {
	arch := map[dhcp.Firmware]string{dhcp.BIOS: "i386", dhcp.UEFI: "x86_64", dhcp.UEFIARM64: "arm64"}[c.Firmware] // as iPXE will say
	return groups.Labels{"uuid": c.UUID, "arch": arch}.WithMAC(v.Snapshot.Index.Primary(groups.MAC(c.MAC.String())))
}

// secureBoot reports whether the machine's profile asks for shim and GRUB.
func (s *Server) secureBoot(c dhcp.Client) (secure bool) {
	s.store.Read(func(v store.View) {
		labels := labelsOf(v, c)
		if plan := v.Snapshot.Match(labels); plan != nil {
			secure = plan.Profile.SecureBoot
		} else { // it is held, or selected by more than we know yet
			secure = slices.ContainsFunc(v.Snapshot.Naming(labels.MAC()), func(p *lifecycle.Plan) bool { return p.Profile.SecureBoot })
		}
	})
	return secure
}

// admit answers a machine that some group could match, unless silence is its
// way to the disk. A replica with another data directory leaves it to the rest.
func (s *Server) admit(c dhcp.Client) (admitted bool) {
	s.store.Read(func(v store.View) {
		labels := labelsOf(v, c)
		admitted = v.InForce() && v.Snapshot.Index.CouldMatch(labels.MAC(), c.UUID) && !leftToItsDisk(v, labels)
	})
	return admitted
}

func leftToItsDisk(v store.View, labels groups.Labels) bool {
	plan := v.Snapshot.Match(labels)
	return plan != nil && plan.Profile.DiskBoot == profiles.DiskNoOffer && v.OnDisk(labels.MAC(), plan)
}

func (s *Server) sawLease(c dhcp.Client, address netip.Addr) {
	s.store.Read(func(v store.View) { s.store.Locate(labelsOf(v, c).MAC(), address) })
}

func (s *Server) sawDHCP(seen dhcp.Sighting) {
	s.metrics.DHCP(seen.Outcome)
	sighting := lifecycle.Sighting{
		Step: lifecycle.StepDHCP, Problem: seen.Problem, Address: seen.Address,
		Firmware: string(seen.Client.Firmware), UUID: seen.Client.UUID,
	}
	if sighting.Firmware == "" && seen.Client.Arch >= 0 {
		sighting.Firmware = fmt.Sprintf("architecture %d", seen.Client.Arch)
	}
	s.store.Read(func(v store.View) {
		labels := labelsOf(v, seen.Client)
		switch sighting.MAC = labels.MAC(); {
		case !v.InForce():
			sighting = lifecycle.Sighting{}
		case seen.Outcome == dhcp.OfferedLoader:
			sighting.Message, sighting.Reached = "was offered "+seen.File, lifecycle.OfferedLoader
		case seen.Outcome == dhcp.OfferedScript:
			sighting.Message, sighting.Reached = "was offered "+seen.File, lifecycle.OfferedScript
		case leftToItsDisk(v, labels):
			sighting.Message = "was made no offer, so that it boots from its disk"
		}
	})
	s.store.See(sighting)
}

func (s *Server) sawTFTP(loaders *tftp.Loaders, t tftp.Transfer) {
	s.metrics.TFTP(t.Outcome)
	sighting := lifecycle.Sighting{Step: lifecycle.StepLoader, Address: t.Client}
	switch _, isLoader := loaders.Content(t.Name); {
	case t.Outcome == tftp.Failed && (isLoader || !errors.Is(t.Err, tftp.ErrAborted)):
		s.config.Log.Warn("a file did not reach a machine by TFTP", "client", t.Client, "file", t.Name, "error", t.Err)
		sighting.Problem = fmt.Sprintf("the TFTP transfer of %.100q broke off; its blocks leave from a new UDP port, so check firewalls and NAT on the way, and the path's MTU", t.Name)
	case t.Outcome == tftp.Sent && isLoader:
		if sighting.Message, sighting.Reached = "got "+t.Name, lifecycle.GotLoader; strings.HasPrefix(t.Name, "grub") {
			sighting.Reached = lifecycle.GotGRUB
		}
	default:
		return
	}
	s.store.See(sighting)
}
