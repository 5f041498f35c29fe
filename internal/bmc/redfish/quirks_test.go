package redfish

import (
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
)

const image = "http://boot.invalid/media/token/boot.iso"

var timing = bmc.Timing{Answer: time.Minute, Settle: time.Minute, Poll: time.Millisecond}

func trustAny(shown string) (string, error) { return shown, nil }

func definitionOf(fake *bmctest.Redfish) *bmc.BMC {
	return &bmc.BMC{ID: "b", URL: fake.URL(), Username: bmctest.Username, Password: bmctest.Password}
}

// cycle is what the server does with a session.
func cycle(t *testing.T, b *bmc.BMC, timing bmc.Timing, device bmc.Device) error {
	t.Helper()
	s, err := Open(t.Context(), b, timing, trustAny)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := timing.Switch(t.Context(), s, bmc.Off); err != nil {
		return err
	}
	if err := timing.Until(t.Context(), func() error { return s.SetBoot(t.Context(), bmc.Boot{Device: device, Image: image}) }); err != nil {
		return err
	}
	return timing.Switch(t.Context(), s, bmc.On)
}

// Quirks 14 and 15 are IPMI's.
func TestQuirks(t *testing.T) {
	type quirks = bmctest.Quirks
	for name, q := range map[string]quirks{
		"none":                                  {},
		"1 an ETag is required":                 {ETag: "required", InsertByPatch: true},
		"1 the ETag is weak":                    {ETag: "weak"},
		"1 the ETag is empty":                   {ETag: "empty"},
		"1 any ETag is refused":                 {ETag: "refused"},
		"2 boot fields are in the settings":     {Settings: "holds", ETag: "required"},
		"2 the settings lack them":              {Settings: "lacks"},
		"2 the settings show and refuse them":   {Settings: "refuses"},
		"3 no session is left":                  {NoSessionLeft: true},
		"3 there is one session, and no Basic":  {SessionOnly: true},
		"4 there is only ForceOn":               {Resets: []string{"ForceOn", "ForceOff", "GracefulShutdown"}},
		"4 there is only a button":              {Resets: []string{"PushPowerButton", "ForceOff"}},
		"4 going off takes a while":             {SlowOff: true},
		"5 it answers 409 and acts":             {ActsAndRefuses: true},
		"5 it refuses On just after Off":        {RefusesOnAfterOff: true},
		"6 it refuses boot changes during POST": {StaysInPOST: true},
		"7 it needs the mode":                   {NeedsMode: true},
		"7 it refuses the mode":                 {RefusesMode: true},
		"8 Supermicro forgets the mode":         {Vendor: "Supermicro"},
		"9 media is under the system":           {MediaUnderSystem: true},
		"9 the first slot cannot insert":        {FirstSlotFails: true},
		"10 it inserts by PATCH":                {InsertByPatch: true},
		"10 it refuses Inserted":                {RefusesInserted: true},
		"10 it needs TransferProtocolType":      {NeedsProtocol: true},
		"11 ejecting takes a while":             {SlowEject: true},
		"12 it takes only a plain URL":          {PlainURL: true},
		"13 Supermicro has UsbCd":               {Vendor: "Supermicro", RefusesInserted: true},
		"13 an old iDRAC9 needs its import":     {Vendor: "Dell Inc.", Model: "15G Monolithic", Firmware: "5.10.00.00"},
		"13 a new iDRAC9 takes Cd":              {Vendor: "Dell Inc.", Model: "15G Monolithic", Firmware: "7.00.00.00"},
		"13 an iDRAC10 needs its import":        {Vendor: "Dell Inc.", Model: "17G Monolithic", Firmware: "1.20.25.00"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := bmctest.NewRedfish(t, new(bmctest.Machine).Running(), q)
			fake.Insert("http://boot.invalid/old.iso")
			for _, device := range []bmc.Device{bmc.Network, bmc.Media, bmc.Disk, bmc.Media} {
				if err := cycle(t, definitionOf(fake), timing, device); err != nil {
					t.Fatalf("to %s: %v", device, err)
				}
			}
			want := []string{"off", "on from network", "off", "on from " + image, "off", "on from disk", "off", "on from " + image}
			if got := fake.History(); !slices.Equal(got, want) {
				t.Errorf("the machine went %q", got)
			}
			if refused, open := fake.Logins(); refused+open > 0 || fake.Mode() != "UEFI" {
				t.Errorf("%d logins were refused, %d sessions are open, and the mode is %s", refused, open, fake.Mode())
			}
		})
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want %q in it", err, part)
		}
	}
}

func TestQuirk7ABootTargetIsReadBack(t *testing.T) {
	fake, brief := bmctest.NewRedfish(t, new(bmctest.Machine), bmctest.Quirks{IgnoresBoot: true}), timing
	brief.Settle = 0
	expectError(t, cycle(t, definitionOf(fake), brief, bmc.Network), "took the boot target Pxe, and still shows None")
	if fake.IsOn() {
		t.Error("it was powered on, to boot from who knows where")
	}
}

func TestQuirk13TheTargetCanBeOverridden(t *testing.T) {
	fake := bmctest.NewRedfish(t, new(bmctest.Machine), bmctest.Quirks{Vendor: "Supermicro"})
	b := definitionOf(fake)
	b.MediaTarget = "cd"
	if err := cycle(t, b, timing, bmc.Media); err != nil || !slices.Equal(fake.History(), []string{"on from an empty drive"}) {
		t.Errorf("%v, and the machine went %q", err, fake.History())
	}
}

func TestAWrongPasswordIsTriedOnce(t *testing.T) {
	for _, q := range []bmctest.Quirks{{}, {SessionOnly: true}} {
		fake := bmctest.NewRedfish(t, new(bmctest.Machine), q)
		fake.SetPassword("another")
		err := cycle(t, definitionOf(fake), timing, bmc.Network)
		expectError(t, err, "refuses the username or the password")
		if refused, _ := fake.Logins(); refused != 1 || !errors.As(err, new(bmc.Final)) {
			t.Errorf("it refused %d logins, and the error is a %T", refused, err)
		}
	}
}

func TestNothingIsSentToAnUntrustedCertificate(t *testing.T) {
	fake := bmctest.NewRedfish(t, new(bmctest.Machine), bmctest.Quirks{})
	fake.SetPassword("so that a login would be counted")
	own, other := bmc.FingerprintOf(fake.Certificate()), bmc.FingerprintOf(nil)
	b := definitionOf(fake)
	_, err := Open(t.Context(), b, timing, func(string) (string, error) { return other, nil })
	expectError(t, err, "its certificate is "+own, "the trusted one is "+other)
	b.Fingerprint = other
	expectError(t, cycle(t, b, timing, bmc.Network), "give it fingerprint: "+own)
	b.Fingerprint, b.CA = "", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: fake.Certificate()}))
	b.URL = strings.Replace(b.URL, "127.0.0.1", "localhost", 1)
	expectError(t, cycle(t, b, timing, bmc.Network), "does not pass its ca")
	if refused, _ := fake.Logins(); refused > 0 {
		t.Error("it was sent the password")
	}
	fake.SetPassword(bmctest.Password)
	byCA, byPin := *b, definitionOf(fake)
	byCA.URL, byPin.Fingerprint = fake.URL(), "SHA256 Fingerprint="+strings.ToUpper(own[7:9]+":"+own[9:])
	if err := errors.Join(cycle(t, &byCA, timing, bmc.Network), cycle(t, byPin, timing, bmc.Network)); err != nil {
		t.Error(err)
	}
}

func TestAPathPicksOneOfSeveralSystems(t *testing.T) {
	fake := bmctest.NewRedfish(t, &bmctest.Machine{UUID: "AAAAAAAA-0000-1111-2222-333333333333", MACs: []string{"52:54:00:0a:0b:0c"}},
		bmctest.Quirks{Systems: 3})
	b := definitionOf(fake)
	expectError(t, cycle(t, b, timing, bmc.Network), "it has the systems [1, 2, 3]")
	b.URL += "/redfish/v1/Systems/3/"
	s, err := Open(t.Context(), b, timing, trustAny)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	const want = "the UUID aaaaaaaa-0000-1111-2222-333333333333 and the addresses 52:54:00:0a:0b:0c"
	if identity, err := s.Identity(t.Context()); err != nil || identity.String() != want {
		t.Errorf("%v, %v", identity, err)
	}
}

func TestCausesAreNamed(t *testing.T) {
	serve := func(handle http.HandlerFunc) string {
		server := httptest.NewTLSServer(handle)
		t.Cleanup(server.Close)
		return server.URL
	}
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || closed.Close() != nil {
		t.Fatal(err)
	}
	for want, url := range map[string]string{
		"it cannot be reached": "redfish://" + closed.Addr().String(),
		"it gave no answer":    serve(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }),
		"it answered 503: busy with (hidden) [31m": serve(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "busy with\n"+bmctest.Password+"\x1b[31m", http.StatusServiceUnavailable)
		}),
		"it redirects to plain HTTP": serve(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+r.Host, http.StatusFound)
		}),
	} {
		b, brief := &bmc.BMC{ID: "b", URL: url, Username: "u", Password: bmctest.Password}, timing
		if want == "it gave no answer" {
			brief.Answer = 50 * time.Millisecond
		}
		if _, err := Open(t.Context(), b, brief, trustAny); err == nil || !strings.Contains(b.Explain(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
