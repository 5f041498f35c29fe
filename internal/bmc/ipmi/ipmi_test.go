package ipmi

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
)

const uuid = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"

func open(t *testing.T, url, password string, answer time.Duration) (*Session, error) {
	t.Helper()
	s, err := Open(t.Context(), &bmc.BMC{URL: url, Username: bmctest.Username, Password: password}, bmc.Timing{Answer: answer})
	if err == nil {
		t.Cleanup(s.Close)
	}
	return s, err
}

func TestQuirk14CipherSuites(t *testing.T) {
	for _, suite := range []types.CipherSuiteID{17, 3} {
		fake := bmctest.NewIPMI(t, &bmctest.Machine{UUID: uuid}, 0, suite)
		s, err := open(t, fake.URL, bmctest.Password, time.Minute)
		if err != nil {
			t.Fatalf("suite %d: %v", suite, err)
		}
		timing := bmc.Timing{Settle: time.Minute, Poll: time.Millisecond}
		identity, err := s.Identity(t.Context())
		err = errors.Join(err, timing.Switch(t.Context(), s, bmc.On), timing.Switch(t.Context(), s, bmc.Off))
		if err != nil || !slices.Contains(identity.UUIDs(), uuid) || !slices.Equal(fake.History(), []string{"on", "off"}) {
			t.Errorf("suite %d: %v, %v, %q", suite, err, identity, fake.History())
		}
	}
	inTheClear := bmctest.NewIPMI(t, &bmctest.Machine{UUID: uuid}, 0, 0, 1, 2)
	if _, err := open(t, inTheClear.URL, bmctest.Password, time.Minute); err == nil || !strings.Contains(err.Error(), "suite 17 or 3") {
		t.Errorf("with no suite that encrypts: %v", err)
	}
}

func TestQuirk15BootFlags(t *testing.T) {
	for _, c := range []struct {
		vendor uint32
		boot   bmc.Boot
		want   string
	}{
		{0, bmc.Boot{Device: bmc.Network, UEFI: true}, "05 a0 04 00 00 00"},
		{0, bmc.Boot{Device: bmc.Network}, "05 80 04 00 00 00"},
		{0, bmc.Boot{Device: bmc.Disk, UEFI: true}, "05 a0 08 00 00 00"},
		{supermicro, bmc.Boot{Device: bmc.Disk, UEFI: true}, "05 a0 24 00 00 00"},
		{supermicro, bmc.Boot{Device: bmc.Disk}, "05 80 08 00 00 00"},
	} {
		fake := bmctest.NewIPMI(t, &bmctest.Machine{UUID: uuid}, c.vendor, 17)
		s, err := open(t, fake.URL, bmctest.Password, time.Minute)
		if err == nil {
			err = s.SetBoot(t.Context(), c.boot)
		}
		if got := fake.BootOptions(); err != nil || !slices.Equal(got, []string{"03 08", c.want}) {
			t.Errorf("%+v: %v, %q", c, err, got)
		}
	}
}

func TestCausesAreNamed(t *testing.T) {
	fake := bmctest.NewIPMI(t, &bmctest.Machine{UUID: uuid}, 0, 17, 3)
	if _, err := open(t, fake.URL, "wrong", time.Minute); !errors.As(err, new(bmc.Final)) || !strings.Contains(err.Error(), "password") {
		t.Errorf("with a wrong password: %v", err)
	}
	deaf, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer deaf.Close()
	if _, err := open(t, "ipmi://"+deaf.LocalAddr().String(), "any", 100*time.Millisecond); err == nil ||
		!strings.Contains(err.Error(), "it does not answer") {
		t.Errorf("with no answer: %v", err)
	}
}
