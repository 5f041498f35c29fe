//go:build linux && e2e

package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const nearSubnet = "cidr: 10.77.0.0/24\nrouter: 10.77.0.1\ndns: [10.77.0.1, 10.77.0.3]\nntp: [10.77.0.4]\ndomain: rack.example\nmtu: 1400\n"

func dhcpSite(t *testing.T, more files) *site {
	all := base()
	for name, text := range more {
		all[name] = text
	}
	return startSite(t, lab.ServerConfig{Files: all, Args: []string{"--dhcp"}})
}

func (s *site) awaitOpenPools() {
	s.t.Helper()
	s.eventually("the pools to open", func() error {
		if warnings := s.server.CLI("leases").Stderr; warnings != "" {
			return fmt.Errorf("%s", warnings)
		}
		return nil
	})
}

func (s *site) leaseOf(mac string) (found wire.Lease) {
	s.t.Helper()
	for _, l := range ask[[]wire.Lease](s, "leases") {
		if string(l.MAC) == mac && l.State == "leased" {
			if found.Address != "" {
				s.t.Fatalf("%s has both %s and %s", mac, found.Address, l.Address)
			}
			found = l
		}
	}
	return found
}

// dhcpClient is a host with no address, whose /run and /var/lib are its own.
type dhcpClient struct {
	*site
	host     *lab.Host
	mac, dir string
}

func (s *site) newClient(mac string, remote bool) *dhcpClient {
	c := &dhcpClient{s, s.AddHost(lab.HostConfig{MAC: mac, Bare: true, Remote: remote}), mac, s.t.TempDir()}
	// Their own scripts would change this machine's files.
	script := "#!/bin/sh\nenv >>" + c.dir + "/told\n" + `[ -z "$ip" ] || ip address replace "$ip/$mask" dev eth0` + "\n" +
		`[ -z "$router" ] || ip route replace default via "$router"` + "\n"
	s.check(os.WriteFile(c.dir+"/script", []byte(script), 0o755))
	return c
}

func (c *dhcpClient) start(command ...string) *lab.Job {
	const private = `mount -t tmpfs none /run; mount -t tmpfs none /var/lib; exec "$@" 2>&1`
	return c.Start(c.host.Command("unshare", append([]string{"--mount", "--uts", "--pid", "--fork", "--kill-child", "sh", "-ec", private, "-"}, command...)...))
}

func (c *dhcpClient) udhcpc(more ...string) *lab.Job {
	return c.start(slices.Concat(c.Tool("busybox"), []string{"udhcpc", "-f", "-i", "eth0", "-T", "1", "-A", "1", "-s", c.dir + "/script"}, more)...)
}

// lease returns the address that udhcpc gets.
func (c *dhcpClient) lease(more ...string) string {
	c.t.Helper()
	result := c.udhcpc(append(more, "-q", "-n", "-t", "60")...).Wait()
	c.check(result.Err())
	return regexp.MustCompile(`lease of (\S+) obtained`).FindStringSubmatch(result.Stdout)[1]
}

func (c *dhcpClient) awaitOutput(job *lab.Job, text string, times int) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("%q %d times", text, times), func() error {
		if strings.Count(job.Stdout(), text) < times {
			return fmt.Errorf("it has printed:\n%s", job.Stdout())
		}
		return nil
	})
}

func TestDHCPGivesOneNICOneAddressWhicheverClientAsks(t *testing.T) {
	t.Parallel()
	s := dhcpSite(t, files{"subnets/near.yaml": nearSubnet + "pool: 10.77.0.100-200", groupPath(1): group(1) + "\naddress: 10.77.0.31"})
	s.awaitOpenPools()
	for n, inRange := range map[int]string{1: "10.77.0.31", 2: "10.77.0.1"} {
		c := s.newClient(mac(n), false)
		address := c.lease("-x", "hostname:first")
		if l := s.leaseOf(c.mac); !strings.HasPrefix(address, inRange) || l.Address != address || l.Hostname != "first" {
			t.Fatalf("it got %s, and the server has %+v", address, l)
		}
		s.check(mentions(st.Read(t, c.dir+"/told"), "subnet=255.255.255.0", "router=10.77.0.1", "dns=10.77.0.1 10.77.0.3",
			"ntpsrv=10.77.0.4", "domain=rack.example", "mtu=1400", "lease=43200"))
		s.server.Kill()
		s.server.Start()
		st.Write(t, c.dir, st.Files{"eth0.network": "[Match]\nName=eth0\n[Network]\nDHCP=ipv4\nLinkLocalAddressing=no\n"})
		for says, command := range map[string][]string{
			"bound to " + address: append(s.Tool("dhclient"), "-4", "-d", "-cf", "/dev/null", "-sf", "/bin/true", "-lf", "/run/leases", "eth0"),
			"leased " + address:   append(s.Tool("dhcpcd"), "-4", "-B", "-f", "/dev/null", "-c", "/bin/true", "--duid", "--nodelay", "eth0"),
			"DHCPv4 address " + address + "/24": {"sh", "-ec", "mount -t sysfs -o ro none /sys; mkdir -p /run/systemd/network; cp " +
				filepath.Join(c.dir, "eth0.network") + " /run/systemd/network; SYSTEMD_LOG_TARGET=console exec /lib/systemd/systemd-networkd"},
		} {
			s.check(c.host.Run("ip", "address", "flush", "eth0").Err())
			job := c.start(command...)
			c.awaitOutput(job, says, 1)
			job.Kill()
		}
		if l := s.leaseOf(c.mac); l.Address != address {
			t.Errorf("the server has %+v", l)
		}
	}
}

func TestDHCPThroughARelayRenewsPastIt(t *testing.T) {
	t.Parallel()
	s := dhcpSite(t, files{"subnets/far.yaml": "{cidr: 10.88.0.0/24, router: 10.88.0.1, pool: 10.88.0.100-101, lease: 30s}"})
	router := s.StartRouter()
	relay := s.Start(router.Command("env", append(s.Tool("dhcrelay")[1:], "-4", "-d", "-a", "-id", "eth1", "-iu", "eth0", lab.ServerAddr)...))
	squatter := s.AddHost(lab.HostConfig{Bare: true, Remote: true})
	s.check(squatter.Run("sh", "-ec", "ip address add 10.88.0.100/24 dev eth0; ip route add default via 10.88.0.1").Err())
	c := s.newClient(mac(1), true)
	job := c.udhcpc("-R", "-r", "10.88.0.100")
	c.awaitOutput(job, "lease of 10.88.0.101 obtained", 1)
	s.check(mentions(s.server.MustCLI("leases"), "quarantined", "it answers a ping"))
	relay.Kill()
	c.awaitOutput(job, "lease of 10.88.0.101 obtained", 2)

	t.Log("the server's own link has no subnet, so it is not served")
	if result := s.newClient(mac(2), false).udhcpc("-q", "-n", "-t", "2").Wait(); result.Status == 0 {
		t.Errorf("it got an address: %s", result)
	}
}

func TestDHCPLeavesAnAddressThatIsInUse(t *testing.T) {
	t.Parallel()
	s := dhcpSite(t, files{"subnets/near.yaml": nearSubnet + "pool: 10.77.0.100-102", groupPath(1): group(1) + "\naddress: 10.77.0.31"})
	s.AddHost(lab.HostConfig{Addr: "10.77.0.100", MAC: mac(8)})
	squatter := s.AddHost(lab.HostConfig{Addr: "10.77.0.31", MAC: mac(9)})
	s.awaitOpenPools()
	second := s.newClient(mac(2), false).lease("-r", "10.77.0.100")
	s.check(mentions(s.server.MustCLI("events"), "10.77.0.100 is in use without a lease, as "+mac(8)+" answers for it"))
	third := s.newClient(mac(3), false)
	if address := third.lease(); address == second || slices.Contains([]string{address, second}, "10.77.0.100") {
		t.Fatalf("they got %s and %s", second, address)
	}
	awaitWarning := func(words ...string) {
		t.Helper()
		s.eventually(words[0], func() error { return mentions(s.server.CLI("leases").Stderr, words...) })
	}
	last := s.newClient(mac(4), false)
	waiting := last.udhcpc()
	awaitWarning("has no free address")
	s.check(mentions(s.server.MustCLI("leases", "--release", second, "--yes"), second+" is free")) // and its holder is still there
	s.eventually("the holder to be found", func() error { return mentions(s.server.MustCLI("events"), mac(2)+" answers for it") })
	third.host.Unplug()
	s.server.MustCLI("leases", "--release", s.leaseOf(third.mac).Address, "--yes")
	last.awaitOutput(waiting, "obtained", 1)

	reserved := s.newClient(mac(1), false)
	waiting = reserved.udhcpc()
	awaitWarning("10.77.0.31, the address of "+mac(1)+", is in use", mac(9)+" answers for it")
	squatter.Unplug()
	reserved.awaitOutput(waiting, "lease of 10.77.0.31 obtained", 1)
}

func TestDHCPKeepsItsPoolShutBesideAnotherServer(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.StartDHCP("--dhcp-host=52:54:00:*:*:*,ignore")
	all, subnet := base(), nearSubnet+"pool: 10.77.0.210-220\n"
	all["subnets/near.yaml"], all[groupPath(1)] = subnet, group(1)+"\naddress: 10.77.0.31"
	s := &site{l, t, l.StartServer(lab.ServerConfig{Files: all})}
	reserved, stranger := s.newClient(mac(1), false), s.newClient(mac(2), false)
	expectNothing := func(c *dhcpClient) {
		t.Helper()
		if result := c.udhcpc("-q", "-n", "-t", "2").Wait(); result.Status == 0 {
			t.Fatalf("it got an address: %s", result)
		}
	}
	s.check(mentions(s.server.MustCLI("status"), "start the server with --dhcp"))
	expectNothing(reserved)

	s.server.Stop()
	s.server.Args = []string{"--dhcp"}
	s.server.Start()
	waiting := stranger.udhcpc()
	s.eventually("the other to be found", func() error {
		return mentions(s.server.CLI("leases").Stderr, "another DHCP server answers from 10.77.0.1")
	})
	if address := reserved.lease(); address != "10.77.0.31" || strings.Contains(waiting.Stdout(), "obtained") {
		t.Fatalf("the reservation got %s, and the stranger:\n%s", address, waiting.Stdout())
	}
	doctor := s.server.CLI(append([]string{"doctor", "--probe", "eth0", "--probe-for", "2s"}, s.server.Flags()...)...)
	s.check(mentions(doctor.Stdout, "so Pilotlight's pool stays shut"))

	s.server.WriteData("subnets/near.yaml", subnet+"beside_other_server: true")
	stranger.awaitOutput(waiting, "lease of 10.77.0.2", 1)
	if address := netip.MustParseAddr(s.leaseOf(stranger.mac).Address).As4(); address[3] < 210 {
		t.Errorf("it got %v", address)
	}
}

func TestDHCPFindsAnotherInstallationAndAServerBeyondARelay(t *testing.T) {
	t.Parallel()
	s := dhcpSite(t, files{"subnets/near.yaml": nearSubnet + "pool: 10.77.0.100-200",
		"subnets/far.yaml": "{cidr: 10.88.0.0/24, router: 10.88.0.1, pool: 10.88.0.210-220}"})
	s.awaitOpenPools()
	other := s.StartServer(lab.ServerConfig{Data: s.server.DataPath, Addr: "10.77.0.3", Args: s.server.Args})
	s.eventually("the first to be found", func() error {
		return mentions(other.CLI("leases").Stderr, `subnet "near": warning: another DHCP server answers from 10.77.0.2`)
	})
	other.Stop()
	s.StartDHCP() // which is the quicker, as it does not try its addresses
	s.StartRelay()
	s.newClient(mac(1), true).lease()
	s.eventually("the site's to be found", func() error {
		return mentions(s.server.CLI("leases").Stderr, `subnet "far": warning: another DHCP server answers from 10.77.0.1`)
	})
}
