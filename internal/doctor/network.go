package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/boot/dhcp"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/server"
)

func addressesOf(addresses []net.Addr, _ error) (found []netip.Addr) {
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			found = append(found, prefix.Addr())
		}
	}
	return found
}

func (e *exam) checkInterfaces() {
	if len(e.Interfaces) == 0 {
		e.note(Warning, "interfaces", "none is named, so firmware gets no answer from this server; "+
			"pass --interface, unless another server hands out iPXE")
	}
	for _, name := range e.Interfaces {
		link, err := net.InterfaceByName(name)
		if err != nil {
			e.note(Fault, "interfaces", "there is no %s; "+
				"correct --interface to one that ip link lists, unless it appears later", name)
			continue
		}
		addresses := slices.DeleteFunc(addressesOf(link.Addrs()), netip.Addr.Is6)
		switch {
		case link.Flags&net.FlagUp == 0 || link.Flags&net.FlagRunning == 0:
			e.note(Fault, "interfaces", "%s is down or has no carrier; check its cable, and run ip link set %[1]s up", name)
		case len(addresses) == 0:
			e.note(Fault, "interfaces", "%s has no IPv4 address; give it one", name)
		default:
			e.note(OK, "interfaces", "%s is up, at %s", name, addresses[0])
		}
	}
}

func (e *exam) checkSubnets() {
	if !e.DHCP {
		return
	} else if len(e.subnets) == 0 {
		e.note(Warning, "subnets", "--dhcp hands out nothing until a subnet is defined; add one to subnets/")
	}
	for _, n := range e.subnets {
		if i := slices.IndexFunc(e.Interfaces, func(name string) bool { return isOn(n, name) }); i >= 0 {
			e.note(OK, "subnets", "%q is served on %s", n.ID, e.Interfaces[i])
		} else {
			e.note(Warning, "subnets", "no --interface has an address in %s, so %q is served only through a relay; "+
				"have its router relay DHCP here, and pass --boot-network %[1]s", n.Prefix, n.ID)
		}
	}
}

func isOn(n *addressing.Network, name string) bool {
	link, err := net.InterfaceByName(name)
	return err == nil && slices.ContainsFunc(addressesOf(link.Addrs()), n.Prefix.Contains)
}

func (e *exam) checkPorts() {
	if e.api != nil {
		return // it has them open
	}
	for _, port := range server.TryPorts(e.Config, e.loaders) {
		if port.Err != nil {
			e.note(Fault, "ports", "%v", port.Err)
		} else {
			e.note(OK, "ports", "%s can be opened", port.Name)
		}
	}
	if len(e.Interfaces) > 0 && !e.NoProxyDHCP {
		if raw, err := net.ListenPacket("ip4:17", "127.0.0.1"); err != nil {
			e.note(Warning, "ports", "machines behind DHCP relays will not be heard; run as root, or grant CAP_NET_RAW")
		} else {
			_ = raw.Close()
		}
	}
}

// checkHost says whether a host is this one, at an address that machines can reach.
func (e *exam) checkHost(ctx context.Context, host string) (Level, string) {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return Warning, "does not resolve here"
	}
	own := addressesOf(net.InterfaceAddrs())
	for _, address := range addresses {
		if !address.IsLoopback() && slices.Contains(own, address.Unmap()) {
			return OK, "is this host"
		}
	}
	if addresses[0].IsLoopback() {
		return Fault, "is loopback, where a machine would find only itself"
	}
	return Warning, "is not an address of this host"
}

// ownRoute matches a URL in a kernel argument that is meant for a boot server.
var ownRoute = regexp.MustCompile(`https?://[^/\s${}]+/(ignition|generic|cloud|metadata)\b`)

func (e *exam) checkURLs(ctx context.Context) {
	if e.Advertise != "" {
		level, verdict := e.checkHost(ctx, e.AdvertisedHost())
		if level != OK {
			verdict += "; correct it, unless NAT, a proxy or the machines' DNS leads from there to here"
		}
		e.note(level, "urls", "--advertise-address %s %s", e.Advertise, verdict)
	}
	bootHost, bootPort, _ := e.BootAddress() // checkPorts reports the error
	if ip, err := netip.ParseAddr(bootHost); err == nil && ip.IsLoopback() && e.Advertise == "" {
		e.note(Warning, "urls", "boot HTTP is on loopback, where no machine can reach it; "+
			"pass --interface or --address, unless a proxy is in front")
	}
	for _, id := range e.profileIDs() {
		for _, text := range ownRoute.FindAllString(strings.Join(e.profiles[id].Boot.Args, " "), -1) {
			u, err := url.Parse(text)
			if err != nil || u.Scheme+"://"+u.Host == e.ProxyURL() {
				continue
			}
			level, verdict := OK, ""
			if u.Hostname() != e.AdvertisedHost() {
				level, verdict = e.checkHost(ctx, u.Hostname())
			}
			port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
			if level == OK && port != bootPort {
				level, verdict = Warning, "is this host, but boot HTTP is on port "+bootPort
			}
			if level != OK {
				e.note(level, "urls", "profile %q sends machines to %s, which %s; "+
					"write ${pilotlight_url} in place of the scheme, host and port", id, text, verdict)
			}
		}
	}
}

func (e *exam) probe(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, e.ProbeFor)
	defer cancel()
	offers, err := dhcp.Probe(ctx, name, nil)
	if err != nil {
		e.note(Fault, "probe", "cannot ask on %s: %v", name, err)
		return
	}
	e.checkOffers(name, offers, append(addressesOf(net.InterfaceAddrs()), e.otherAddresses()...))
}

// otherAddresses returns the addresses, besides this host's, at which a machine finds Pilotlight.
func (e *exam) otherAddresses() (found []netip.Addr) {
	hosts := []string{e.AdvertisedHost()}
	for _, replica := range e.replicas {
		if u, err := url.Parse(replica.BootURL); err == nil {
			hosts = append(hosts, u.Hostname())
		}
	}
	for _, host := range hosts {
		if address, err := netip.ParseAddr(host); err == nil {
			found = append(found, address)
		}
	}
	return found
}

func (e *exam) checkOffers(name string, offers []dhcp.Offer, own []netip.Addr) {
	near := slices.DeleteFunc(slices.Clone(e.subnets), func(n *addressing.Network) bool { return !e.DHCP || !isOn(n, name) })
	wantsNoRival := func(n *addressing.Network) bool { return n.Pool.Size() > 0 && !n.BesideOtherServer }
	before, leased := len(e.findings), len(near) > 0
	note := func(level Level, format string, args ...any) { // BIOS and UEFI mostly get the same offer
		f := Finding{level, "probe", "on " + name + ", " + fmt.Sprintf(format, args...)}
		if !slices.Contains(e.findings[before:], f) {
			e.findings = append(e.findings, f)
		}
	}
	for _, offer := range offers {
		if !offer.Address.IsValid() {
			note(Fault, "another boot server answers from %s, and machines take whichever is first; "+
				"stop it, or keep it from these machines", offer.Server)
			continue
		}
		if e.DHCP && slices.Contains(own, offer.Server) {
			continue
		} else if slices.ContainsFunc(near, wantsNoRival) {
			note(Fault, "the DHCP server %s hands out addresses, so Pilotlight's pool stays shut; "+
				"stop it, remove the pool, or write beside_other_server: true", offer.Server)
			continue
		}
		leased = true
		note(OK, "the DHCP server %s hands out addresses", offer.Server)
		switch toUs := slices.Contains(own, offer.NextServer); {
		case offer.File != "" && !toUs:
			note(Fault, "%s sends machines to %q at %s, and firmware may prefer that; "+
				"remove its boot file, or have it name this server", offer.Server, offer.File, offer.NextServer)
		case offer.File != "" && !e.NoProxyDHCP:
			note(Warning, "%s names this server and a boot file itself; "+
				"pass --no-proxy-dhcp, or remove its boot file", offer.Server)
		case offer.File == "" && e.NoProxyDHCP:
			note(Fault, "%s names no boot file; "+
				"give it the lines of docs/network.md, or leave out --no-proxy-dhcp", offer.Server)
		case e.NoProxyDHCP && e.loaders != nil && !e.hasLoader(offer.File):
			note(Fault, "%s names the boot file %q, which this server does not have; "+
				"give it the lines of docs/network.md", offer.Server, offer.File)
		case !toUs && e.secureBoot():
			note(Fault, "%s does not name this server as next-server, where a signed GRUB looks for its config; "+
				"have it do so, with no boot file", offer.Server)
		}
	}
	if !leased {
		note(Fault, "no DHCP server offered an address; start the site's, or define a subnet and pass --dhcp, "+
			"or check the VLAN and the relay (one that serves only known machines will not have answered this host)")
	} else if len(e.findings) == before && len(near) > 0 {
		note(OK, "no other DHCP or boot server answers")
	} else if !slices.ContainsFunc(e.findings[before:], func(f Finding) bool { return f.Level != OK }) {
		note(OK, "no other boot server answers")
	}
}

func (e *exam) hasLoader(name string) bool {
	_, found := e.loaders.Content(strings.TrimLeft(name, "/"))
	return found
}
