//go:build linux && e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/pilotlight-boot/pilotlight/internal/doctor"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// exchange sends a DHCP packet once, and returns the first answer to it that suits.
func (s *site) exchange(conn *net.UDPConn, to string, suits func(*dhcpv4.DHCPv4) bool, mac string, changes ...dhcpv4.Modifier) *dhcpv4.DHCPv4 {
	s.t.Helper()
	reply, err := s.exchangeWithin(patience, conn, to, suits, mac, changes...)
	s.check(err)
	return reply
}

func (s *site) exchangeWithin(wait time.Duration, conn *net.UDPConn, to string, suits func(*dhcpv4.DHCPv4) bool, mac string, changes ...dhcpv4.Modifier) (*dhcpv4.DHCPv4, error) {
	s.t.Helper()
	address, _ := net.ParseMAC(mac)
	packet, err := dhcpv4.New(append(changes, dhcpv4.WithHwAddr(address))...)
	s.check(err)
	server, err := net.ResolveUDPAddr("udp4", to)
	s.check(err)
	_, err = conn.WriteTo(packet.ToBytes(), server)
	s.check(err)
	s.check(conn.SetReadDeadline(time.Now().Add(wait)))
	for buf := make([]byte, 2048); ; {
		n, err := conn.Read(buf)
		if err != nil {
			return nil, err
		}
		if reply, err := dhcpv4.FromBytes(buf[:n]); err == nil && reply.TransactionID == packet.TransactionID && suits(reply) {
			return reply, nil
		}
	}
}

// offerFor asks as firmware of an architecture does.
func (s *site) offerFor(conn *net.UDPConn, mac, class string, arch byte) *dhcpv4.DHCPv4 {
	s.t.Helper()
	offer, err := s.offerWithin(patience, conn, mac, class, arch)
	s.check(err)
	return offer
}

func (s *site) offerWithin(wait time.Duration, conn *net.UDPConn, mac, class string, arch byte) (*dhcpv4.DHCPv4, error) {
	s.t.Helper()
	return s.exchangeWithin(wait, conn, "255.255.255.255:67", func(r *dhcpv4.DHCPv4) bool { return r.BootFileName != "" }, mac,
		dhcpv4.WithMessageType(dhcpv4.MessageTypeDiscover), dhcpv4.WithOption(dhcpv4.OptClassIdentifier(class)),
		dhcpv4.WithGeneric(dhcpv4.OptionClientSystemArchitectureType, []byte{0, arch}))
}

// broadcaster returns a host that has a route for broadcasts, and its DHCP client's port.
func (s *site) broadcaster(addr string) (*lab.Host, *net.UDPConn) {
	host := s.AddHost(lab.HostConfig{Addr: addr})
	s.check(host.Run("ip", "route", "add", "default", "dev", "eth0").Err())
	return host, host.ListenUDP(68)
}

func TestWhatIsOfferedCanBeFetched(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(1, "{members: 1, command: note run}"))
	host, conn := s.broadcaster("")
	for arch, loader := range map[byte]string{0: "undionly.kpxe", 7: "ipxe-amd64.efi", 9: "ipxe-amd64.efi", 11: "ipxe-arm64.efi", 16: "ipxe-amd64.efi", 19: "ipxe-arm64.efi"} {
		class, prefix := "HTTPClient", ""
		if arch < 16 {
			class, prefix = "PXEClient", "tftp://"+lab.ServerAddr+"/"
		}
		url := prefix + s.offerFor(conn, mac(1), class, arch).BootFileName
		if got := host.Run("curl", "-fsS", "--noproxy", "*", "--tftp-blksize", "1468", url); got.Stdout != string(s.read(filepath.Join(s.Loaders(), loader))) {
			t.Errorf("architecture %d is offered %s, which is not %s: %s", arch, url, loader, got.Stderr)
		}
	}
}

func TestSiteDnsmasqOnTheServersHostKeepsItsRenewals(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"dnsmasq first", "dnsmasq second"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, members(1, "{members: 1, command: note run}"))
			if order == "dnsmasq first" {
				s.server.Stop()
				s.server.StartDHCP("--bind-interfaces")
				s.server.Start()
			} else {
				s.server.StartDHCP("--bind-interfaces")
			}
			// Sockets that share a port split its traffic by source, so each lease has its own.
			for n := range 20 {
				host, conn := s.broadcaster(fmt.Sprint("10.77.0.", 120+n))
				for range 3 {
					s.exchange(conn, lab.ServerAddr+":67", func(r *dhcpv4.DHCPv4) bool {
						return r.MessageType() == dhcpv4.MessageTypeAck && r.YourIPAddr.String() == host.Addr
					},
						mac(100+n), dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest), dhcpv4.WithClientIP(net.ParseIP(host.Addr)))
				}
			}
			_, conn := s.broadcaster("")
			s.check(mentions(s.offerFor(conn, mac(1), "PXEClient", 7).BootFileName, "ipxe.efi"))
		})
	}
}

func TestTFTPServesGRUBAndNothingOutside(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(2, "{members: 1, command: note run}"), files{
		"groups/named.yaml": fmt.Sprintf("selector: {mac: %q, hostname: db}\nprofile: node\n", mac(2)),
	})
	s.check(os.Symlink(filepath.Join(s.server.StatePath, "admin.token"), filepath.Join(s.server.AssetsPath, "link")))
	host := s.AddHost(lab.HostConfig{})
	get := func(name string) lab.Result {
		return host.Run("curl", "-sS", "--path-as-is", "--tftp-blksize", "1468", "tftp://"+lab.ServerAddr+"/"+name)
	}
	s.check(mentions(get("EFI/fedora/grub.cfg").Stdout, "/grub/machine/${net_default_mac}/"))
	s.check(mentions(get("grub/machine/"+mac(1)+"/x86_64/u/s").Stdout, `linux "(http,10.77.0.2:8080)/assets/vmlinuz" console=ttyS0`, `if initrd "/assets/initrd.img"; then boot`))
	if got := get("assets/initrd.img"); got.Stdout != string(s.read(s.Initrd())) {
		t.Errorf("the initrd is not intact: %s", got.Stderr)
	}
	if got := get("grub/machine/" + mac(2) + "/x86_64/u/s"); strings.Contains(got.Stdout, "linux") {
		t.Errorf("a machine that may be another group's got %s", got.Stdout)
	}
	s.awaitProblem(mac(2), `group "named"`)
	// The same is true while that group has only just gone away.
	s.check(os.Remove(filepath.Join(s.server.DataPath, "groups/named.yaml")))
	s.eventually("the hold", func() error {
		if got := get("grub/machine/" + mac(2) + "/x86_64/u/s"); strings.Contains(got.Stdout, "linux") {
			t.Fatalf("a machine whose group may have gone got %s", got.Stdout)
		}
		return mentions(s.machine(mac(2)).Problem, "pilotlight unhold")
	})
	for _, name := range []string{"assets/link", "assets/../state/admin.token", "assets//etc/passwd", "images/../admin.token", "images/%2e%2e%2fca.key/x", "/etc/passwd", "assets/"} {
		if got := get(name); got.Status == 0 || got.Stdout != "" {
			t.Errorf("%s is served", name)
		}
	}
}

func (s *site) expectDoctor(status int, more []string, words ...string) {
	s.t.Helper()
	result := s.server.CLI(append(append([]string{"doctor", "--probe-for", "3s"}, s.server.Flags()...), more...)...)
	if err := mentions(strings.Join(strings.Fields(result.Stdout), " "), words...); err != nil || result.Status != status {
		s.t.Fatalf("status %d: %v\n%s", result.Status, err, result)
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	s, probe := newSite(t, files{"groups/all.yaml": "profile: node\nrelease: always\n"}), []string{"--probe", "eth0"}
	s.expectDoctor(1, probe, "it is running", "fault probe on eth0, no DHCP server offered")
	s.StartDHCP()
	s.expectDoctor(0, probe, "10.77.0.1 hands out addresses", "no other boot server answers", "uefi-arm64 gets ipxe-arm64.efi")
	if listed := s.server.MustCLI("machines"); strings.Contains(listed, ":") {
		t.Errorf("the probe is listed as a machine:\n%s", listed)
	}

	s.server.Stop()
	s.expectDoctor(0, nil, "UDP 67 and 4011, for ProxyDHCP, can be opened")
	s.server.Listen(8080)
	s.server.ListenUDP(69)
	s.AddHost(lab.HostConfig{Addr: "10.77.0.9"}).Daemon("proxy on", "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro",
		"--dhcp-range=10.77.0.0,proxy", "--pxe-service=x86PC,Other,pxelinux")
	s.server.WriteData("profiles/old.yaml", "secure_boot: true\nboot: {kernel: /assets/gone, args: ['url=http://10.77.0.77:8080/ignition', 'url=http://10.77.0.2/ignition']}\n"+
		"images: {k: {url: 'http://10.77.0.77/k', sha256: "+strings.Repeat("0", 64)+"}}")
	s.expectDoctor(1, append(probe, "--advertise-address", "10.77.0.3", "--interface", "eth9"),
		"fault interfaces there is no eth9", "choose another port with --address", "another TFTP server", "install shim-signed",
		`profile "old" cannot boot: /assets/gone is not there`, "http://10.77.0.77/k is not in the cache", "--advertise-address 10.77.0.3 is not an address of this host",
		"10.77.0.77:8080/ignition, which is not an address of this host", "boot HTTP is on port 8080",
		"another boot server answers from 10.77.0.9", "does not name this server as next-server")
}

func TestDoctorNamesMissingCapabilities(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.server.Stop()
	result := s.server.Run("setpriv", append([]string{"--bounding-set=-net_bind_service,-net_raw", s.server.Binary, "doctor", "--json"}, s.server.Flags()...)...)
	s.check(mentions(result.Stdout, `"level": "`+string(doctor.Fault), "grant CAP_NET_BIND_SERVICE", "relays will not be heard"))
}

func TestNoOfferLeavesAnInstalledMachineToItsDisk(t *testing.T) {
	t.Parallel()
	s := newSite(t, files{
		groupPath(1): group(1), groupPath(2): group(2),
		"profiles/node.yaml": profile + "ignition_id: node.yaml\ninstaller: installer.service\ndisk_boot: no-offer\n",
	})
	host, conn := s.broadcaster("")
	s.offerFor(conn, mac(1), "PXEClient", 0)
	s.check(host.Run("curl", "-fsS", "--noproxy", "*", "--cacert", filepath.Join(s.server.StatePath, "ca.crt"), "--data", "",
		"https://"+lab.ServerAddr+":8443/node/v1/installed?attempt=1&mac="+mac(1)).Err())

	// Packets are answered in order, so an offer to the first would come before the second's.
	address, _ := net.ParseMAC(mac(1))
	packet, err := dhcpv4.NewDiscovery(address, dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00000")))
	s.check(err)
	_, err = conn.WriteTo(packet.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: 67})
	s.check(err)
	first := s.exchange(conn, "255.255.255.255:67", func(*dhcpv4.DHCPv4) bool { return true }, mac(2),
		dhcpv4.WithMessageType(dhcpv4.MessageTypeDiscover), dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00000")), dhcpv4.WithTransactionID(packet.TransactionID))
	if first.ClientHWAddr.String() != mac(2) {
		t.Error("the installed machine was made an offer")
	}
	for _, url := range []string{lab.BootURL + "/grub?mac=" + mac(1), "tftp://" + lab.ServerAddr + "/grub/machine/" + mac(1) + "/x86_64/u/"} {
		if got := host.Run("curl", "-fsS", "--noproxy", "*", url).Stdout; !strings.Contains(got, "this machine is installed") || strings.Contains(got, "linux") {
			t.Errorf("%s gives %s", url, got)
		}
	}
}

func TestAnInterfaceThatIsRenumberedIsFollowed(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(1, "{members: 1, command: note run}"))
	host, conn := s.broadcaster("")
	const moved = "10.77.0.9"
	s.check(s.server.Run("sh", "-ec", "ip address flush dev eth0; ip address add "+moved+"/24 dev eth0; ip link set eth0 mtu 1400").Err())
	for url, want := range map[string]string{
		"http://" + moved + ":8080/ignition?mac=" + mac(1): "https:%2F%2F" + moved + ":8443", "tftp://" + moved + "/ipxe.efi": "MZ",
		"https://" + moved + ":8443/sealed/1": "Not Found",
	} {
		s.eventually(url, func() error {
			return mentions(host.Run("curl", "-sSk", "--noproxy", "*", "--max-time", "5", "--tftp-blksize", "1468", url).Stdout, want)
		})
	}
	// For a second the server may try to answer from the old address, and fail. Firmware then asks again.
	s.eventually("an offer of the new address", func() error {
		offer, err := s.offerWithin(time.Second, conn, mac(1), "HTTPClient", 16)
		if err != nil {
			return err
		}
		return mentions(offer.BootFileName, moved)
	})
}

func TestTheListAgreesWithWhatFirmwareWasOffered(t *testing.T) {
	t.Parallel()
	const uuid, pi = "00112233-4455-6677-8899-aabbccddeeff", "dc:a6:32:00:00:01"
	s := newSite(t, files{
		"profiles/plain.yaml": "boot: {kernel: 'https://images.invalid/k'}", "groups/board.yaml": "profile: plain\nselector: {uuid: " + uuid + "}",
		"groups/pi.yaml":    "profile: plain\nselector: {mac: '" + pi + "'}",
		"groups/moved.yaml": "profile: plain\nselector: {mac: '" + mac(3) + "', uuid: 00000000-0000-4000-8000-000000000003}",
	})
	_, conn := s.broadcaster("")
	discover := func(address string, arch byte, class, id string) {
		hardware, _ := net.ParseMAC(address)
		packet, err := dhcpv4.New(dhcpv4.WithHwAddr(hardware), dhcpv4.WithMessageType(dhcpv4.MessageTypeDiscover), dhcpv4.WithOption(dhcpv4.OptClassIdentifier(class)),
			dhcpv4.WithGeneric(dhcpv4.OptionClientSystemArchitectureType, []byte{0, arch}), dhcpv4.WithGeneric(dhcpv4.OptionClientMachineIdentifier, []byte("\x00"+id)))
		s.check(err)
		_, err = conn.WriteTo(packet.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: 67})
		s.check(err)
	}
	const rest = "\x88\x99\xaa\xbb\xcc\xdd\xee\xff"
	for address, c := range map[string]struct {
		arch            byte
		class, id, want string
	}{
		mac(1): {7, "PXEClient", "\x00\x11\x22\x33\x44\x55\x66\x77" + rest, "booting board uefi " + uuid + " it was offered a loader"},
		mac(2): {22, "U-Boot.armv8", "\x33\x22\x11\x00\x55\x44\x77\x66" + rest, "booting board uefi-arm64 " + uuid + " it was offered a loader"},
		mac(3): {0, "PXEClient", "another machine.", `it was given nothing it was made no offer: group "moved" selects`},
		pi:     {0, "PXEClient", "RPi4123456789abc", "it is a Raspberry Pi"},
	} {
		discover(address, c.arch, c.class, c.id)
		s.eventually(address, func() error {
			for _, m := range ask[[]lifecycle.MachineStatus](s, "machines") {
				if string(m.MAC) == address {
					return mentions(strings.Join([]string{string(m.Stage), m.Group, m.Firmware, m.UUID, strings.Replace(m.Waiting, "has asked to boot, and ", "", 1), m.Problem}, " "), c.want)
				}
			}
			return errors.New("it is not listed")
		})
	}
	if firmware := s.machine(pi).Firmware; firmware != "raspberry-pi" {
		t.Errorf("a Raspberry Pi is listed as %s", firmware)
	}
}
