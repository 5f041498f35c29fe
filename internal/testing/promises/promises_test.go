package promises

import (
	"fmt"
	"testing"
)

// listener keeps what a test would have failed with.
type listener struct {
	testing.TB
	errors []string
}

func (l *listener) Errorf(format string, args ...any) {
	l.errors = append(l.errors, fmt.Sprintf(format, args...))
}

func TestABrokenPromiseFailsEvenWhileUpdating(t *testing.T) {
	l := &listener{TB: t}
	if Keep(l, "routes", nil); len(l.errors) != 1 {
		t.Errorf("with every route gone, it said %q", l.errors)
	}
}
