package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
)

const (
	// MaxOutputBytes is the size of the largest output.
	MaxOutputBytes = 1 << 20
	// MaxOutputs is how many a bootstrap may have.
	MaxOutputs = 16
	// leastMaxAge leaves a machine time to fetch an output before it is too old again.
	leastMaxAge = 10 * time.Second
)

// Recipe says how a member makes an output. It takes one of Path and Command.
type Recipe struct {
	// Path is a file on the member. Command is bash whose standard output is the output.
	Path    string `json:"path,omitempty"`
	Command string `json:"command,omitempty"`
	// MaxAge is how old the output may be when someone needs it, such as "12h".
	MaxAge string `json:"max_age,omitempty"`
}

// source changes if the recipe would make something else.
func (r Recipe) source() string { return shortHash(r.Path + "\x00" + r.Command) }

// maxAge returns zero if there is no limit.
func (r Recipe) maxAge() time.Duration {
	age, _ := time.ParseDuration(strings.ToLower(strings.ReplaceAll(r.MaxAge, " ", ""))) // check has refused any other
	return age
}

func (r Recipe) check(at string, fault func(field, message string)) {
	switch {
	case r.Path == "" && strings.TrimSpace(r.Command) == "":
		fault(at, "has no source; give the path of a file on the member, or a command that prints the output")
	case r.Path != "" && r.Command != "":
		fault(at+".command", "cannot go with path; keep one")
	case r.Path != "" && assets.CheckPath(r.Path) != "":
		fault(at+".path", assets.CheckPath(r.Path))
	}
	checkScript(at+".command", r.Command, fault)
	if r.MaxAge != "" && r.maxAge() < leastMaxAge {
		fault(at+".max_age", fmt.Sprintf("%.40q is not a length of time of at least %s; write it like 30m or 12h",
			r.MaxAge, leastMaxAge))
	}
}

// OutputNames returns the names of the outputs, in order. It accepts a nil definition.
func (b *Bootstrap) OutputNames() []string {
	if b == nil || len(b.Outputs) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(b.Outputs))
}

func (b *Bootstrap) checkOutputs(fault func(field, message string)) {
	switch {
	case len(b.Outputs) > MaxOutputs:
		fault("outputs", fmt.Sprintf("has %d, and the limit is %d; put several files in one archive",
			len(b.Outputs), MaxOutputs))
		return
	case len(b.Outputs) > 0 && b.Runs == RunsEach:
		fault("outputs", "cannot go with runs: each, where every member would make its own; keep one")
	}
	for _, name := range b.OutputNames() {
		if message := assets.CheckOutputName(name); message != "" {
			fault("outputs", message)
		} else {
			b.Outputs[name].check("outputs."+name, fault)
		}
	}
}
