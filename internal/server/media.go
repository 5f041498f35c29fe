package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/pilotlight-boot/pilotlight/boot/media"
	"github.com/pilotlight-boot/pilotlight/boot/tftp"
	"github.com/pilotlight-boot/pilotlight/boot/web"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/store"
)

// mediaTemplate is made when it is first needed. A failure is not kept, so installing iPXE mends it.
type mediaTemplate struct {
	mu   sync.Mutex
	made *media.Template
}

func (t *mediaTemplate) get(loaderPaths []string) (*media.Template, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.made != nil {
		return t.made, nil
	}
	loaders, err := tftp.FindLoaders(loaderPaths)
	if err == nil {
		t.made, err = media.NewTemplate(loaders)
	}
	return t.made, err
}

// mediaOf returns a machine's boot media. With no MAC, it returns that of any machine that has DHCP.
func (s *Server) mediaOf(mac groups.MAC) (media.Image, error) {
	site := s.store.Snapshot().Site
	static, address := site.Static(mac), site.Reservation(mac)
	if static == nil && address.IsValid() {
		return media.Image{}, fmt.Errorf("its address %s is in no subnet, so its netmask is unknown; define the subnet", address)
	}
	var network netip.Prefix
	if static != nil {
		network = static.Prefix
	}
	urls := s.bootURLs(network)
	if urls == nil {
		return media.Image{}, errors.New("the server listens only on loopback, where no machine can reach it; " +
			"start it with --interface, --address or --advertise-address")
	}
	s.store.Read(func(v store.View) {
		if replicas, _ := v.Replicas(); replicas != nil && s.config.Advertise == "" {
			urls = nil // so that every replica makes the same image
			for _, r := range replicas {
				urls = append(urls, r.BootURL)
			}
		}
	})
	template, err := s.media.get(s.config.LoaderPaths)
	if err != nil {
		return media.Image{}, err
	}
	return template.With(compose.MediaScript(static, urls))
}

// bootURLs returns the boot listener's URLs that another host can use, or only those in a network if it has any.
func (s *Server) bootURLs(network netip.Prefix) (urls []string) {
	if s.config.Advertise != "" {
		return []string{s.bootURL()(loopback)}
	}
	all := slices.DeleteFunc(s.boot.addresses(), func(a netip.Addr) bool { return !a.Is4() || !a.IsGlobalUnicast() })
	if slices.ContainsFunc(all, network.Contains) {
		all = slices.DeleteFunc(all, func(a netip.Addr) bool { return !network.Contains(a) })
	}
	slices.SortFunc(all, netip.Addr.Compare)
	for _, address := range all {
		urls = append(urls, s.bootURL()(address))
	}
	return urls
}

// mediaURL returns where a BMC is to fetch its machine's image: at our address on the route to it, if that is served.
func (s *Server) mediaURL(mac groups.MAC, b *bmc.BMC) (string, error) {
	image, err := s.mediaOf(mac)
	if err != nil {
		return "", err
	}
	var firmware string
	s.store.Read(func(v store.View) { firmware = v.FirmwareOf(mac) })
	if !b.IsUEFI(firmware) {
		firmware = "bios"
	} else if firmware != "uefi-arm64" {
		firmware = "uefi"
	}
	if why := image.Lacks[firmware]; why != "" {
		return "", fmt.Errorf("it would not boot under %s, as %s", firmware, why)
	}
	var near netip.Prefix
	if route, err := net.Dial("udp4", b.Endpoint().Address()); err == nil { // which sends nothing
		near = netip.PrefixFrom(route.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), 32)
		_ = route.Close()
	}
	return cmp.Or(s.bootURLs(near)...) + web.MediaPath(mac, image), nil
}
