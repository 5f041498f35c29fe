package addressing

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

func at(last int) netip.Addr  { return netip.AddrFrom4([4]byte{10, 0, 0, byte(last)}) }
func mac(n int) groups.MAC    { return groups.MAC(fmt.Sprintf("52:54:00:00:00:%02x", n)) }
func nothing(netip.Addr) bool { return false }

func faultsOf(s Subnet) (text string) {
	s.Check(func(field, message string) { text += field + ": " + message + "\n" })
	return text
}

func TestASubnetIsReadAsPeopleWriteIt(t *testing.T) {
	want := (&Subnet{CIDR: "10.0.0.0/24", Pool: "10.0.0.100-10.0.0.200", Lease: "48h", Domain: "a.example"}).Network()
	for _, pool := range []string{"10.0.0.100 - 10.0.0.200", "10.0.0.100–200", " 10.0.0.100,10.0.0.200", "10.0.0.100 to 10.0.0.200", "10.0.0.100 10.0.0.200", "10.0.0.100..200"} {
		s := Subnet{CIDR: "10.0.0.7 /24", Pool: pool, Lease: "2 D", Domain: "a.example."}
		if faults := faultsOf(s); faults != "" || !reflect.DeepEqual(s.Network(), want) {
			t.Errorf("%q gives %+v\n%s", pool, s.Network(), faults)
		}
	}
	const cidr = "10.0.0.0/24"
	for want, s := range map[string]Subnet{
		"cidr: \"\" is not":                   {},
		"cidr: \"fd00::/16\" is not":          {CIDR: "fd00::/16"},
		"cidr: \"10.0.0.0/31\" is not":        {CIDR: "10.0.0.0/31"},
		"pool: \"10.0.0.9-10.0.0.8\" is not":  {CIDR: cidr, Pool: "10.0.0.9-10.0.0.8"},
		"keep it from 10.0.0.1 to 10.0.0.254": {CIDR: cidr, Pool: "10.0.0.9-10.0.0.255"},
		"pool: contains the router":           {CIDR: cidr, Pool: "10.0.0.1-9", Router: "10.0.0.1"},
		"pool: has 65537 addresses":           {CIDR: "10.0.0.0/8", Pool: "10.1.0.0-10.2.0.0"},
		"router: \"10.0.1.1\" is not":         {CIDR: cidr, Router: "10.0.1.1"},
		"ntp[1]: \"pool.example\" is not":     {CIDR: cidr, NTP: []string{"10.0.0.1", "pool.example"}},
		"dns: has 5 servers":                  {CIDR: cidr, DNS: make([]string, 5)},
		"lease: \"3600\" is not":              {CIDR: cidr, Lease: "3600"},
		"domain: \"a\\nDNS=1.1.1.1\" is not":  {CIDR: cidr, Domain: "a\nDNS=1.1.1.1"},
		"mtu: is not":                         {CIDR: cidr, MTU: 100},
	} {
		if got := faultsOf(s); !strings.Contains(got, want) {
			t.Errorf("%+v: got %q, want %q", s, got, want)
		}
	}
	if faults := faultsOf(Subnet{CIDR: "10.0.0.0/8", Pool: "10.1.0.0-10.1.255.255"}); faults != "" {
		t.Errorf("a pool at the limit: %s", faults)
	}
}

func TestSubnetsDoNotOverlap(t *testing.T) {
	var site Site
	for _, c := range []struct {
		cidr     string
		overlaps bool
	}{{"10.0.1.0/24", false}, {"10.0.3.0/24", false}, {"10.0.2.0/24", false}, {"10.0.0.0/16", true}, {"10.0.3.128/25", true}} {
		if got := site.Add((&Subnet{CIDR: c.cidr}).Network()); (got != nil) != c.overlaps {
			t.Errorf("%s overlaps %v", c.cidr, got)
		}
	}
	if n := site.NetworkOf(netip.MustParseAddr("10.0.2.9")); n == nil || n.Prefix.String() != "10.0.2.0/24" || site.NetworkOf(netip.Addr{}) != nil {
		t.Errorf("found %v", n)
	}
}

// desk has a pool from .10 to .13.
type desk struct {
	View
	t *testing.T
}

func newDesk(t *testing.T) *desk {
	d := &desk{View{&Site{}, NewBook(), time.Unix(1e9, 0)}, t}
	d.Add((&Subnet{CIDR: "10.0.0.0/24", Pool: "10.0.0.10-13", Lease: "1h"}).Network())
	return d
}

func (d *desk) client(n int) Client { return Client{mac(n), d.Networks[0], true} }

func (d *desk) put(leases ...Lease) {
	for _, l := range leases {
		d.Book.Set(l.Address, &l)
	}
}

func (d *desk) request(n int, claim Claim, a netip.Addr) Verdict {
	verdict := d.Judge(d.client(n), claim, a)
	if verdict == Granted {
		d.put(d.Grant(d.client(n), Lease{Address: a})...)
	}
	return verdict
}

func (d *desk) expectLease(n int, asked, want netip.Addr) {
	d.t.Helper()
	d.put(d.Vacated(d.client(n))...)
	if got, err := d.Offer(d.client(n), asked, nothing); got != want || d.request(n, Selecting, got) != Granted {
		d.t.Fatalf("client %d got %v, %v, want %v", n, got, err, want)
	}
}

func TestTheOrderOfOffers(t *testing.T) {
	d := newDesk(t)
	d.Reserve(mac(1), at(11))
	d.expectLease(1, at(12), at(11))
	d.expectLease(2, at(12), at(12))
	d.expectLease(2, at(13), at(12))
	d.Now = d.Now.Add(time.Minute)
	d.expectLease(3, at(13), at(13))
	d.expectLease(4, at(11), at(10))
	d.Now = d.Now.Add(time.Hour - time.Second) // the first has ended by this clock, and may not have by another
	if _, err := d.Offer(d.client(5), at(12), nothing); err == nil || !strings.Contains(err.Error(), "no free address") {
		t.Fatal(err)
	}
	d.Now = d.Now.Add(time.Hour)
	d.expectLease(5, netip.Addr{}, at(12))
	d.expectLease(3, netip.Addr{}, at(13))
	shut := d.client(6)
	shut.PoolOpen = false
	if _, err := d.Offer(shut, at(10), nothing); !errors.Is(err, ErrNotServed) {
		t.Error(err)
	}
}

func TestRequests(t *testing.T) {
	for name, c := range map[string]struct {
		client int
		claim  Claim
		asks   netip.Addr
		// These are the verdicts as the sole server, and with the pool shut.
		sole, shut Verdict
	}{
		"its own":                         {2, Renewing, at(12), Granted, Granted},
		"its own, after a reboot":         {2, Rebooting, at(12), Granted, Granted},
		"a second address":                {2, Selecting, at(13), Refused, Refused},
		"another's":                       {3, Rebooting, at(12), Refused, Refused},
		"another's reservation":           {3, Renewing, at(50), Refused, Refused},
		"its reservation":                 {1, Rebooting, at(50), Granted, Granted},
		"not its reservation":             {1, Renewing, at(13), Refused, Refused},
		"a free one that it uses":         {3, Renewing, at(13), Granted, Silent},
		"a free one that it remembers":    {3, Rebooting, at(13), Refused, Silent},
		"one outside the pool":            {3, Renewing, at(99), Refused, Silent},
		"one of another network":          {3, Rebooting, netip.MustParseAddr("192.168.1.9"), Refused, Silent},
		"the broadcast address, selected": {3, Selecting, at(255), Refused, Refused},
	} {
		d := newDesk(t)
		d.Reserve(mac(1), at(50))
		d.expectLease(2, at(12), at(12))
		shut := d.client(c.client)
		shut.PoolOpen = false
		if sole, shut := d.Judge(d.client(c.client), c.claim, c.asks), d.Judge(shut, c.claim, c.asks); sole != c.sole || shut != c.shut {
			t.Errorf("%s: got %v and %v, want %v and %v", name, sole, shut, c.sole, c.shut)
		}
	}
}

func TestAnOperatorsEditsTakeNoMachineOffTheNetwork(t *testing.T) {
	d := newDesk(t)
	d.Reserve(mac(1), at(50))
	d.Reserve(mac(2), at(51))
	d.expectLease(1, netip.Addr{}, at(50))
	d.expectLease(2, netip.Addr{}, at(51))

	d.Site = &Site{Networks: d.Networks} // the groups are deleted
	if d.request(1, Renewing, at(50)) != Granted {
		t.Error("it has lost its address with its group")
	}
	d.Reserve(mac(1), at(51)) // and come back with their addresses swapped
	d.Reserve(mac(2), at(50))
	d.put(d.Vacated(d.client(1))...)
	if _, err := d.Offer(d.client(1), netip.Addr{}, nothing); err == nil || !strings.Contains(err.Error(), "leases --release 10.0.0.51") {
		t.Errorf("while the other still has it: %v", err)
	}
	d.expectLease(2, netip.Addr{}, at(50))
	d.expectLease(1, netip.Addr{}, at(51))

	d.Networks[0].Lease = time.Minute
	d.request(1, Renewing, at(51))
	if d.Now = d.Now.Add(time.Hour); !d.Holds(mac(1), at(51)) {
		t.Error("a shorter term has cut what an earlier ACK promised")
	}
	d.Site, d.Now = &Site{}, d.Now.Add(time.Hour)
	if got := d.Obsolete(); len(got) != 2 {
		t.Errorf("with no subnet, %v are obsolete", got)
	}
}

// Clients ask for anything, replies are lost, and the operator moves reservations about.
func TestNoAddressIsBelievedByTwoClients(t *testing.T) {
	for seed := range uint64(300) {
		random, d, granted := rand.New(rand.NewPCG(seed, 0)), newDesk(t), 0
		believes := map[int]Lease{}
		for range 300 {
			n, a := random.IntN(7), at(9+random.IntN(7))
			switch random.IntN(8) {
			case 0:
				d.Now = d.Now.Add(time.Duration(random.IntN(40)) * time.Minute)
				continue
			case 1:
				d.Site = &Site{Networks: d.Networks}
				d.Reserve(mac(n), a)
				continue
			case 2:
				if l, _ := d.Book.Get(believes[n].Address); d.Holds(mac(n), l.Address) {
					d.put(d.Released(l))
				}
				delete(believes, n)
				continue
			case 3, 4:
				delete(believes, n)
				d.put(d.Vacated(d.client(n))...)
				a, _ = d.Offer(d.client(n), a, nothing)
			default:
				if a != believes[n].Address {
					delete(believes, n)
				}
			}
			if d.request(n, Claim(random.IntN(3)), a) != Granted || random.IntN(5) == 0 {
				continue
			}
			for other, l := range believes {
				if other != n && l.Address == a && d.Now.Before(l.Expires) {
					t.Fatalf("seed %d: clients %d and %d both have %s", seed, n, other, a)
				}
			}
			believes[n], granted = Lease{Address: a, Expires: d.Now.Add(time.Hour)}, granted+1
		}
		if granted < 10 {
			t.Fatalf("seed %d: only %d leases were granted", seed, granted)
		}
	}
}
