package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-boot/pilotlight/boot/dhcp"
	"github.com/pilotlight-boot/pilotlight/boot/tftp"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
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
		"dhcp", cfg.DHCP, "loaders", loaders.String())
	return nil
}

func (s *Server) listenDHCP(loaders *tftp.Loaders) error {
	cfg := &s.config
	advertise, _ := netip.ParseAddr(cfg.Advertise) // a host name or a proxy goes only into URLs
	var leasing *dhcp.Leasing
	if cfg.DHCP {
		leasing = &dhcp.Leasing{Store: s.store, Observe: s.metrics.Lease}
		if s.authority != nil { // a trial of the ports has none
			leasing.Site = s.authority.Derive("dhcp probe")[:8]
		}
	}
	proxy, err := dhcp.Listen(dhcp.Config{
		Leasing:    leasing,
		Interfaces: cfg.Interfaces, Loopback: cfg.Rehearsal, Advertise: advertise,
		BootURL: s.bootURL(),
		Loader:  func(f dhcp.Firmware) (string, bool) { return loaders.Name(string(f)) },
		Shim: func(f dhcp.Firmware) (dhcp.Shim, bool) {
			chain, ok := loaders.SecureBoot(string(f))
			return dhcp.Shim{Name: chain.Shim, StartsIPXE: chain.IPXE}, ok
		},
		SecureBoot: s.secureBoot, Admit: s.admit, Observe: s.sawDHCP, Leased: s.sawLease, Log: cfg.Log,
	})
	if err == nil {
		if s.DHCPAddress = proxy.Address(); cfg.DHCP {
			s.leasing = proxy
		}
		s.closeLater(proxy.Close)
		s.loops = append(s.loops, proxy.Serve)
	}
	return err
}

// subnetWarnings says why a pool is not being served.
func (s *Server) subnetWarnings() (faults definitions.Faults) {
	if s.leasing != nil {
		return s.leasing.Warnings()
	}
	for _, n := range s.store.Snapshot().Site.Networks {
		if n.Pool.Size() > 0 && !s.config.Rehearsal {
			faults = append(faults, definitions.Fault{Ref: definitions.KindSubnet.Ref(n.ID), Field: "pool", Warning: true,
				Message: "is not served; start the server with --dhcp, or remove it"})
		}
	}
	return faults
}

func (s *Server) listenTFTP(loaders *tftp.Loaders) error {
	open := func(address netip.AddrPort) (*tftp.Server, error) {
		return tftp.Listen(tftp.Config{Address: address, Loaders: loaders, Open: s.grubFiles, Log: s.config.Log,
			MaxTransfers: s.shares.TFTP, Observe: func(t tftp.Transfer) { s.sawTFTP(loaders, t) }})
	}
	if s.config.Rehearsal {
		files, err := open(netip.AddrPortFrom(loopback, 0))
		if err == nil {
			s.TFTPAddress = files.Address()
			s.closeLater(files.Close)
			s.loops = append(s.loops, files.Serve)
		}
		return err
	}
	// Each socket is served from when the server runs until it is closed.
	running := make(chan struct{})
	begin := sync.OnceFunc(func() { close(running) })
	s.background(func(context.Context) { begin() })
	s.closeLater(func() error { begin(); return nil })
	_, err := s.follow(func(address netip.Addr) (io.Closer, error) {
		files, err := open(netip.AddrPortFrom(address, 69))
		if err != nil {
			return nil, err
		}
		go func() {
			<-running
			_ = files.Serve(context.Background()) // it fails only if it was closed first
		}()
		return files, nil
	})
	return err
}

// labelsOf returns those of a machine's labels that DHCP shows. Firmware disagrees on the byte order
// of its UUID, so this has the other order if only that is selected. The machine's query then decides.
func labelsOf(v store.View, c dhcp.Client) groups.Labels {
	index, uuid := v.Snapshot.Index, c.UUID
	mac := index.Primary(groups.MAC(c.MAC.String()))
	if !index.SelectsUUID(mac, uuid) && index.SelectsUUID(mac, c.SwappedUUID) {
		uuid = c.SwappedUUID
	}
	return lifecycle.FirmwareLabels(string(c.Firmware), uuid).WithMAC(mac)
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
		admitted = v.InService() && v.Snapshot.Index.CouldMatch(labels.MAC(), labels["uuid"]) &&
			!bootsDiskUnanswered(v, labels)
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
		Firmware: cmp.Or(string(seen.Client.Firmware), seen.Client.Board), LacksHTTPS: seen.Client.LacksHTTPS,
	}
	if sighting.Firmware == "" && seen.Client.Arch >= 0 {
		sighting.Firmware = fmt.Sprintf("architecture %d", seen.Client.Arch)
	}
	s.store.Read(func(v store.View) {
		labels := labelsOf(v, seen.Client)
		sighting.MAC, sighting.UUID = labels.MAC(), labels["uuid"]
		switch {
		case !v.InService():
			sighting = lifecycle.Sighting{}
		case seen.Outcome == dhcp.OfferedLoader:
			sighting.Message, sighting.Reached = "was offered "+seen.File, lifecycle.OfferedLoader
		case seen.Outcome == dhcp.OfferedScript:
			sighting.Message, sighting.Reached = "was offered "+seen.File, lifecycle.OfferedScript
		case bootsDiskUnanswered(v, labels):
			sighting.Message = "was made no offer, so that it boots from its disk"
		case seen.Outcome == dhcp.NotAdmitted:
			sighting.Unmatched = true
		}
	})
	s.store.See(sighting)
}

func (s *Server) sawTFTP(loaders *tftp.Loaders, t tftp.Transfer) {
	s.metrics.TFTP(t.Outcome)
	sighting := lifecycle.Sighting{Step: lifecycle.StepLoader, Address: t.Client, Age: t.Took}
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
