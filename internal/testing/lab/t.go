//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"slices"
	"time"
)

// T is the part of testing.T that the lab needs. Run supplies one to programs.
type T interface {
	Cleanup(func())
	Context() context.Context
	Failed() bool
	Fatalf(format string, args ...any)
	Helper()
	Logf(format string, args ...any)
	Name() string
}

// Eventually calls check until it returns nil. If that takes longer than timeout it fails t, saying
// what it waited for and the last error.
func Eventually(t T, timeout time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	// Backing off keeps a slow check from taking the CPU that the machines need.
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", timeout, what, err)
		}
		select {
		case <-time.After(pause):
		case <-t.Context().Done():
			t.Fatalf("interrupted while waiting for %s", what)
		}
	}
}

// Persist calls try, with a pause after each failure, until it succeeds or ctx ends.
func Persist(ctx context.Context, try func() error) {
	for pause := 5 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 200*time.Millisecond) {
		if try() == nil {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// Run calls f with a T, as a test would be called, and then cleans up. Cancelling ctx ends the lab's
// waits. It returns the message of the Fatalf that ended f, if one did.
func Run(ctx context.Context, name string, f func(T)) error {
	p := &program{ctx: ctx, name: name}
	done := make(chan struct{})
	go func() {
		defer close(done)
		f(p)
	}()
	<-done
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	return errors.Join(p.err, ctx.Err())
}

type program struct {
	ctx      context.Context
	name     string
	cleanups []func()
	err      error
}

func (p *program) Cleanup(f func())                { p.cleanups = append(p.cleanups, f) }
func (p *program) Context() context.Context        { return p.ctx }
func (p *program) Helper()                         {}
func (p *program) Logf(format string, args ...any) { log.Printf(format, args...) }
func (p *program) Name() string                    { return p.name }

// Failed is false after an interrupt: whoever pressed Ctrl-C does not want every log.
func (p *program) Failed() bool { return p.err != nil && p.ctx.Err() == nil }

func (p *program) Fatalf(format string, args ...any) {
	p.err = fmt.Errorf(format, args...)
	runtime.Goexit()
}
