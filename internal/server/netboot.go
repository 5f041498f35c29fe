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
	cfg.Log.Info("answering firmware", "interfaces", cfg.Interfaces, "proxy-dhcp", !cfg.NoProxyDHCP,
		"loaders", loaders.String())
	return nil
}

func (s *Server) listenDHCP(loaders *tftp.Loaders) error {
	cfg := &s.config
	advertise, _ := netip.ParseAddr(cfg.Advertise) // a host name goes only into URLs
	proxy, err := dhcp.Listen(dhcp.Config{
		Interfaces: cfg.Interfaces, Loopback: cfg.Rehearsal, Advertise: advertise,
		BootURL: s.boot.url(cfg.bootScheme(), cfg.Advertise),
		Loader:  func(f dhcp.Firmware) (string, bool) { return loaders.Name(string(f)) },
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
	address := netip.AddrPortFrom(interfaceHost(cfg.Interfaces), 69)
	if cfg.Rehearsal {
		address = netip.MustParseAddrPort("127.0.0.1:0")
	}
	files, err := tftp.Listen(tftp.Config{
		Address: address, Serves: (&addressCache{names: cfg.Interfaces}).has,
		Loaders: loaders, Open: s.grubFiles, Observe: func(t tftp.Transfer) { s.sawTFTP(loaders, t) }, Log: cfg.Log,
	})
	if err == nil {
		s.TFTPAddress = files.Address()
		s.closeLater(files.Close)
		s.loops = append(s.loops, files.Serve)
	}
	return err
}

// labelsOf returns those of a machine's labels that DHCP shows, spelt as iPXE will spell them.
func labelsOf(v store.View, c dhcp.Client) groups.Labels {
	arch := map[dhcp.Firmware]string{dhcp.BIOS: "i386", dhcp.UEFI: "x86_64", dhcp.UEFIARM64: "arm64"}[c.Firmware]
	return groups.Labels{"uuid": c.UUID, "arch": arch}.WithMAC(v.Snapshot.Index.Primary(groups.MAC(c.MAC.String())))
}

// secureBoot reports whether the machine's profile asks for shim and GRUB.
func (s *Server) secureBoot(c dhcp.Client) (secure bool) {
	s.store.Read(func(v store.View) {
		labels := labelsOf(v, c)
		plans := []*lifecycle.Plan{v.Snapshot.Match(labels)}
		if plans[0] == nil { // the machine is held, or is selected by labels that DHCP does not show
			plans = v.Snapshot.Naming(labels.MAC())
		}
		secure = slices.ContainsFunc(plans, func(p *lifecycle.Plan) bool { return p.Profile.SecureBoot })
	})
	return secure
}

// admit reports whether to answer a machine: some group must be able to match it, and it must not need silence
// to boot from its disk. A replica whose definitions are not the active ones leaves the answer to the others.
func (s *Server) admit(c dhcp.Client) (admitted bool) {
	s.store.Read(func(v store.View) {
		labels := labelsOf(v, c)
		admitted = v.InService() && v.Snapshot.Index.CouldMatch(labels.MAC(), c.UUID) && !bootsDiskUnanswered(v, labels)
	})
	return admitted
}

func bootsDiskUnanswered(v store.View, labels groups.Labels) bool {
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
		sighting.MAC = labels.MAC()
		switch {
		case !v.InService():
			sighting = lifecycle.Sighting{}
		case seen.Outcome == dhcp.OfferedLoader:
			sighting.Message, sighting.Reached = "was offered "+seen.File, lifecycle.OfferedLoader
		case seen.Outcome == dhcp.OfferedScript:
			sighting.Message, sighting.Reached = "was offered "+seen.File, lifecycle.OfferedScript
		case bootsDiskUnanswered(v, labels):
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
		sighting.Problem = fmt.Sprintf("the TFTP transfer of %.100q broke off; its blocks leave from a new UDP port, "+
			"so check firewalls and NAT on the way, and the path's MTU", t.Name)
	case t.Outcome == tftp.Sent && isLoader:
		sighting.Message, sighting.Reached = "got "+t.Name, lifecycle.GotLoader
		if strings.HasPrefix(t.Name, "grub") {
			sighting.Reached = lifecycle.GotGRUB
		}
	default:
		return
	}
	s.store.See(sighting)
}
