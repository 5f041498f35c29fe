// Package descriptors shares out the files that the process may have open, so that
// no kind of load can take them all, and drops the connections that only hold one.
package descriptors

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// own are kept for the database, reloads, etcd and the like.
	own = 64
	// Enough is the limit from which no share grows any further.
	Enough = 16384
)

// Shares says how many of each thing there may be at once.
type Shares struct {
	// Machines are the connections to boot HTTP and its TLS port. Downloads, WaitingPolls and
	// ReadyPolls are among those, and each download also has a file open.
	Machines, Downloads, WaitingPolls, ReadyPolls int
	// API is the connections to each of the two APIs.
	API  int
	TFTP int
	// BMCs are those that are told to change their power.
	BMCs int
}

// Limit returns the number of files that the process may have open. Go has raised it as far as it can.
func Limit() int {
	limit := syscall.Rlimit{Cur: Enough}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only for an unknown resource
	return int(min(limit.Cur, 1<<30))
}

// Share divides a limit.
func Share(limit int) Shares {
	rest := max(min(limit, Enough)-own, 32)
	s := Shares{Downloads: rest / 5, WaitingPolls: rest / 8, ReadyPolls: min(rest/32, 256), API: rest / 16,
		TFTP: min(rest/8, 1024), BMCs: min(rest/32, 256)}
	s.Machines = rest - s.Downloads - 2*s.API - s.TFTP - s.BMCs
	return s
}

// Needed returns the limit under which that many machines can download at once.
func Needed(machines int) int { return min(own+5*machines, Enough) }

// RanOut reports whether an error says that there was no descriptor.
func RanOut(err error) bool { return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) }

// Pressure notes when a share was last used up. The zero value logs nothing.
type Pressure struct {
	Log          *slog.Logger
	last, logged atomic.Int64
}

// Note records that there is no room for more of something, and logs that once a minute.
func (p *Pressure) Note(what string, share int) {
	now := time.Now().UnixNano()
	p.last.Store(now)
	if before := p.logged.Load(); now-before > int64(time.Minute) && p.logged.CompareAndSwap(before, now) && p.Log != nil {
		p.Log.Warn("the server has run out of descriptors for "+what+"; pilotlight doctor says how many it needs",
			"share", share)
	}
}

func (p *Pressure) within(d time.Duration) bool {
	return time.Now().UnixNano()-p.last.Load() < int64(d)
}
