package groups

import (
	"maps"
	"net/url"
	"strings"
	"testing"
)

type queryCase struct{ query, labels, fault string }

func queryCases() []queryCase {
	return []queryCase{
		{"", "", ""},
		{"MAC=52-54-00-A1-0C-AE&os=Installed", "mac=" + someMAC + ",os=Installed", ""},
		{"uuid=16E7D8A7-BFA9-428B-9117-363341BB330B", "uuid=16e7d8a7-bfa9-428b-9117-363341bb330b", ""},
		{"uuid=00000000-0000-0000-0000-000000000000&arch=x86_64", "arch=x86_64", ""},
		{"uuid=03000200-0400-0500-0006-000700080009&arch=x86_64", "arch=x86_64", ""},
		{"uuid=FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF", "", ""},
		{"os=a&os=b", "os=a", ""},
		{"mac=&hostname=+&serial&=x&&", "", ""},
		{"rack=rack+%234;b", "rack=rack #4;b", ""},
		{"mac=52:54:00&os=installed", "", "not a MAC address"},
		{"serial=100%", "serial=100%", ""},
		{"hostname=a%0Ab", "", "control character"},
		{"hostname=a%E2%80%A8b", "", "control character"},
		{"serial=%ff", "", "not UTF-8"},
		{"serial=" + strings.Repeat("x", MaxQueryBytes), "", "longer than"},
	}
}

func TestParseLabels(t *testing.T) {
	for _, test := range queryCases() {
		labels, err := ParseLabels(test.query)
		if labels.String() != test.labels || (err != nil) != (test.fault != "") || err != nil && !strings.Contains(err.Error(), test.fault) {
			t.Errorf("%.80q gives %q and error %v, want %q and %q", test.query, labels, err, test.labels, test.fault)
		}
	}
}

func TestWithMACLeavesTheOriginalAlone(t *testing.T) {
	labels := Labels{"os": "installed"}
	if with := labels.WithMAC(someMAC); with.MAC() != someMAC || with["os"] != "installed" || labels.MAC() != "" {
		t.Errorf("got %v from %v", with, labels)
	}
}

func FuzzParseLabels(f *testing.F) {
	for _, test := range queryCases() {
		f.Add(test.query[:min(len(test.query), 80)]) // a long one has the fuzzer spend its time shrinking
	}
	f.Fuzz(func(t *testing.T, query string) {
		labels, err := ParseLabels(query)
		if err != nil {
			return
		}
		if strings.ContainsAny(labels.String(), "\x00\t\r\n\x1b\u0085\u2028\u2029") {
			t.Fatalf("%q lets a control character through", labels)
		}
		// Escaping may take a query over the limit.
		if again, err := ParseLabels(labels.Query()); len(labels.Query()) <= MaxQueryBytes && (err != nil || !maps.Equal(again, labels)) {
			t.Fatalf("%q is read back as %q, with error %v", labels, again, err)
		}
		values, _ := url.ParseQuery(query)
		if strings.TrimSpace(values.Get("os")) != "" && labels["os"] == "" {
			t.Fatalf("%q lost a label", query)
		}
		// What a machine says can be pasted into a selector, which then matches it.
		g := &Group{Profile: "p", Selector: labels}
		g.Check(func(field, message string) { t.Fatalf("as a selector, %s %s", field, message) })
		if index(t, g).Match(labels) != g {
			t.Fatalf("%q does not match itself", labels)
		}
	})
}
