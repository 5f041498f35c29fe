package web

import (
	"encoding/base64"
	"net/netip"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

var sampleReport = "can\tprobe teleport probe running\nbusy\tfetching \x1b\n" +
	"turn\t7\nlaid\tabc\nrunning\t\nsucceeded\tg1\nmeasured\tyes\nfrom-a-later-node\tx\n" +
	"failure\tit \x1b[2Jbroke\nlog\t" + base64.StdEncoding.EncodeToString([]byte("one\r\n\n\xfftwo\a\n")) + "\n" +
	"path\tfile\t644\t0\t0\troot\troot\t-\td1\t/etc/a b$'\"\n"

func TestParseReport(t *testing.T) {
	got, err := parseReport(sampleReport)
	want := lifecycle.Report{
		Turn: 7, Laid: "abc", Succeeded: "g1", Measured: true, Busy: "fetching ?",
		Can:          lifecycle.Capabilities{lifecycle.Again, lifecycle.Wait, lifecycle.Probe},
		Failure:      lifecycle.Failure{Message: "it ?[2Jbroke", Log: "one\n?two?"},
		Measurements: []assets.Measurement{{Path: `/etc/a b$'"`, Type: "file", Mode: "644", UID: "0", GID: "0", User: "root", Group: "root", Digest: "d1"}},
	}
	if diff := cmp.Diff(want, got.Report, cmp.Comparer(func(a, b netip.Addr) bool { return a == b })); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	for _, broken := range []string{"turn\t-1", "turn\t", "log\t!!", "path\tfile\t644"} {
		if _, err := parseReport(broken); err == nil {
			t.Errorf("%q was accepted", broken)
		}
	}
}

// FuzzReport checks that whatever is kept of a report is short and safe to show.
func FuzzReport(f *testing.F) {
	f.Add(sampleReport)
	f.Fuzz(func(t *testing.T, body string) {
		r, err := parseReport(body)
		if err != nil {
			return
		}
		if len(r.Can) > len(lifecycle.Actions()) {
			t.Errorf("kept %d capabilities", len(r.Can))
		}
		kept := []string{r.Busy, r.Failure.Message, strings.ReplaceAll(r.Failure.Log, "\n", " ")}
		for _, m := range r.Measurements {
			kept = append(kept, m.Type, m.Mode, m.UID, m.GID, m.User, m.Group, m.SELinux)
		}
		for _, text := range kept {
			if len(text) > maxLog || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
				t.Errorf("kept %q", text)
			}
		}
	})
}

func TestLimiterIsForEachAddress(t *testing.T) {
	l := newLimiter(1)
	allowed := func(address string) (n int) {
		for range 1000 {
			if l.allow(netip.MustParseAddr(address)) {
				n++
			}
		}
		return n
	}
	if first, second, local := allowed("192.0.2.1"), allowed("192.0.2.2"), allowed("127.0.0.1"); first < 2 || first > 100 || second < 2 || local != 1000 {
		t.Errorf("allowed %d, %d and %d on loopback", first, second, local)
	}
}
