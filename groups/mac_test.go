package groups

import (
	"net"
	"strings"
	"testing"
)

const someMAC = "52:54:00:a1:0c:ae"

func macSpellings() (good, bad []string) {
	return []string{
			someMAC, "52:54:00:A1:0C:AE", "52-54-00-a1-0c-ae", "01-52-54-00-a1-0c-ae", "5254.00a1.0cae",
			"525400a10cae", "525400-a10cae", "52:54:0:a1:c:ae", " " + someMAC + "\n",
		}, []string{
			"", "node1", "${mac:hexhyp}", "52:54:00:a1:0c", "52:54:00:a1:0c:ae:01", "52:54:00:a1:0c:ag", "52:54:00:a1:0c:aee",
			"02-52-54-00-a1-0c-ae", "52:54:00:a1:0c:ae:01:02:03", "5254.a1.0cae", "52 54 00 a1 0c ae",
			"192.168.100.200", "52::00:a1:0c:ae:01", someMAC + ":", "5.2.5.4.0.0.a.1.0.c.a.e",
		}
}

func TestParseMAC(t *testing.T) {
	good, bad := macSpellings()
	for _, text := range good {
		if mac, err := ParseMAC(text); mac != someMAC || err != nil {
			t.Errorf("%q is read as %q, with error %v", text, mac, err)
		}
	}
	for _, text := range bad {
		if mac, err := ParseMAC(text); mac != "" || err == nil {
			t.Errorf("%q is read as %q, want an error", text, mac)
		}
	}
}

func FuzzParseMAC(f *testing.F) {
	good, bad := macSpellings()
	for _, text := range append(good, bad...) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		mac, err := ParseMAC(text)
		if known, stdErr := net.ParseMAC(text); stdErr == nil && string(mac) != known.String() {
			t.Fatalf("%q is read as %q, and by the standard library as %s", text, mac, known)
		}
		if err != nil {
			return
		}
		if raw, err := net.ParseMAC(string(mac)); err != nil || raw.String() != string(mac) {
			t.Fatalf("%q is read as %q, which is not canonical", text, mac)
		}
		// Zeros and the prefix apart, the digits are those that were written.
		digits := strings.NewReplacer(":", "", "-", "", ".", "", "0", "").Replace
		if got, want := digits(string(mac)), digits(strings.ToLower(strings.TrimSpace(text))); got != want && "1"+got != want {
			t.Fatalf("%q is read as %q", text, mac)
		}
	})
}
