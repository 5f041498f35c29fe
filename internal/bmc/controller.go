package bmc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// State is a machine's power.
type State string

// Changing is neither: the machine is on its way to one of the others.
const (
	On       State = "on"
	Off      State = "off"
	Changing State = "changing"
)

// Device is what a machine boots from.
type Device string

// The devices.
const (
	Network Device = "network"
	Disk    Device = "disk"
	Media   Device = "media"
)

// Boot is where a machine is to boot from, once.
type Boot struct {
	Device Device
	UEFI   bool
	// Image is the URL of the Media.
	Image string
}

// Controller is a session with a BMC. It is for one goroutine.
type Controller interface {
	Identity(context.Context) (Identity, error)
	Power(context.Context) (State, error)
	// SetPower asks for On or Off, and does not wait. Off does not shut the system down first.
	SetPower(context.Context, State) error
	// SetBoot is for a machine that is off.
	SetBoot(context.Context, Boot) error
	Close()
}

// Timing is how long a BMC is given.
type Timing struct {
	// Answer is for one request, and Settle for a change to take effect. Poll is between tries.
	Answer, Settle, Poll time.Duration
}

// DefaultTiming allows for a BMC that is busy with its machine's self-test.
func DefaultTiming() Timing {
	return Timing{Answer: 30 * time.Second, Settle: 90 * time.Second, Poll: time.Second}
}

// Final is an error that no retry mends. One after a refused login could lock the account.
type Final struct{ error }

// Finalf returns a Final.
func Finalf(format string, args ...any) error { return Final{fmt.Errorf(format, args...)} }

// Until calls try until that returns nil or a Final, or Settle has passed. It returns the last error.
func (t Timing) Until(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(t.Settle); ; {
		err := try()
		if err == nil || errors.As(err, new(Final)) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(t.Poll):
		}
	}
}

// Switch has the machine reach a state. A BMC may refuse because the machine is there already, or was just
// switched, and it may act without answering. So the state is read before each try, and decides.
func (t Timing) Switch(ctx context.Context, c Controller, want State) error {
	accepted := false
	return t.Until(ctx, func() error {
		state, err := c.Power(ctx)
		if err != nil || state == want {
			return err
		}
		if !accepted && state != Changing {
			if err := c.SetPower(ctx, want); err != nil {
				return fmt.Errorf("it would not power the machine %s: %w", want, err)
			}
			accepted = true
		}
		return fmt.Errorf("the machine is not %s after %s; look at the BMC's own log", want, t.Settle)
	})
}

// Explain returns an error as a sentence that names the BMC. The text may be partly the BMC's own, so it
// loses the password, and all that is not printable.
func (b *BMC) Explain(err error) string {
	text := err.Error()
	if b.Password != "" {
		text = strings.ReplaceAll(text, b.Password, "(hidden)")
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("BMC %q at %s: %.1000s", b.ID, b.Endpoint().Address(), strings.Join(words, " "))
}
