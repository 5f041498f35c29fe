package server

import (
	"net/netip"

	"github.com/pilotlight-boot/pilotlight/boot/dhcp"
	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/boot/tftp"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/profiles"
	"github.com/pilotlight-boot/pilotlight/store"
)

const tftpPort = 69

// listenFirmware opens what firmware talks to: ProxyDHCP and TFTP.
func (s *Server) listenFirmware(loaders *tftp.Loaders) error {
	cfg := &s.config
	advertise, _ := netip.ParseAddr(cfg.Advertise) // a host name goes only into URLs
	proxy, err := dhcp.Listen(dhcp.Config{
		Interfaces: cfg.Interfaces, Advertise: advertise, BootURL: s.boot.url(cfg.bootScheme(), cfg.Advertise),
		Loader: func(f dhcp.Firmware) (string, bool) { return loaders.Name(string(f)) },
		Admit:  s.admit, Observe: s.sawDHCP, Log: cfg.Log,
	})
	if err != nil {
		return err
	}
	s.closeLater(proxy.Close)
	files, err := tftp.Listen(tftp.Config{
		Addresses: []netip.AddrPort{netip.AddrPortFrom(interfaceHost(cfg.Interfaces), tftpPort)},
		Loaders:   loaders, Observe: s.sawTFTP, Log: cfg.Log,
	})
	if err != nil {
		return err
	}
	s.closeLater(files.Close)
	s.loops = append(s.loops, proxy.Serve, files.Serve)
	cfg.Log.Info("answering firmware by ProxyDHCP and TFTP", "interfaces", cfg.Interfaces, "loaders", loaders.String())
	return nil
}

// admit answers a machine that some group could match, unless silence is its
// way to the disk.
func (s *Server) admit(c dhcp.Client) (admitted bool) {
	s.store.Read(func(v store.View) {
		mac := v.Snapshot.Index.Primary(groups.MAC(c.MAC.String()))
		admitted = v.Snapshot.Index.CouldMatch(mac, c.UUID) && !leftToItsDisk(v, mac, c.UUID)
	})
	return admitted
}

func leftToItsDisk(v store.View, mac groups.MAC, uuid string) bool {
	plan := v.Snapshot.Match(groups.Labels{"uuid": uuid}.WithMAC(mac))
	return plan != nil && plan.Profile.DiskBoot == profiles.DiskNoOffer && v.OnDisk(mac, plan)
}

func (s *Server) sawDHCP(seen dhcp.Sighting) {
	sighting := lifecycle.Sighting{
		Step: lifecycle.StepDHCP, Problem: seen.Problem, Address: seen.Address,
		Firmware: string(seen.Client.Firmware), UUID: seen.Client.UUID,
	}
	s.store.Read(func(v store.View) {
		sighting.MAC = v.Snapshot.Index.Primary(groups.MAC(seen.Client.MAC.String()))
		switch {
		case seen.Outcome == dhcp.OfferedLoader || seen.Outcome == dhcp.OfferedScript:
			sighting.Message = "was offered " + seen.File
		case leftToItsDisk(v, sighting.MAC, sighting.UUID):
			sighting.Message = "was made no offer, so that it boots from its disk"
		}
	})
	s.store.See(sighting)
}

func (s *Server) sawTFTP(t tftp.Transfer) {
	if t.Outcome == tftp.Failed {
		s.config.Log.Warn("a loader did not reach a machine", "client", t.Client, "file", t.Name, "error", t.Err)
	}
}
