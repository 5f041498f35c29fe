package lifecycle_test

import (
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func TestBootstrapCheck(t *testing.T) {
	for _, test := range []struct {
		bootstrap lifecycle.Bootstrap
		fields    string
	}{
		{lifecycle.Bootstrap{Members: 1, Unit: "bootstrap.service"}, ""},
		{lifecycle.Bootstrap{Members: 3, Runs: lifecycle.RunsEach, Command: "join", Ready: "probe"}, ""},
		{lifecycle.Bootstrap{Runs: "twice", Command: " \n"}, "members runs unit"},
		{lifecycle.Bootstrap{Members: 1, Unit: "bootstrap.service", Command: "apply"}, "command"},
		{lifecycle.Bootstrap{Members: 1, Unit: "bootstrap.target"}, "unit"},
		{lifecycle.Bootstrap{Members: 1, Command: strings.Repeat("x", 64<<10+1), Ready: "a\x00b"}, "command ready"},
	} {
		var fields []string
		test.bootstrap.Check(func(field, _ string) { fields = append(fields, field) })
		if got := strings.Join(fields, " "); got != test.fields {
			t.Errorf("%+.40v has faults in %q, want %q", test.bootstrap, got, test.fields)
		}
	}
}
