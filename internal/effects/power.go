package effects

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	// poweredAtOnce machines may start together. The rest follow at the interval, which spares the breakers.
	poweredAtOnce = 4
	powerCursor   = "power"
)

// PowerConfig is what Power needs.
type PowerConfig struct {
	Store *store.Store
	// Replica is this server's name, if it is a replica. One replica works at a time.
	Replica  string
	Interval time.Duration
	Timing   bmc.Timing
	// Sessions bounds the BMCs that are worked on at once.
	Sessions int
	// Image returns the URL at which a BMC can fetch its machine's boot media.
	Image func(groups.MAC, *bmc.BMC) (string, error)
}

// Power carries out the stored power actions, each in a goroutine of its own.
type Power struct {
	PowerConfig
	turns *rate.Limiter

	mu      sync.Mutex
	working map[groups.MAC]bool
	moved   time.Time // when an action last left the queue
}

// NewPower returns a Power for the caller to Run.
func NewPower(cfg PowerConfig) *Power {
	return &Power{PowerConfig: cfg, turns: rate.NewLimiter(rate.Every(cfg.Interval), poweredAtOnce),
		working: map[groups.MAC]bool{}}
}

func (p *Power) read() (active []lifecycle.Power, cursor store.Cursor, version store.Version) {
	p.Store.Read(func(v store.View) { active, cursor, version = v.ActivePowers(), v.Cursor(powerCursor), v.Version })
	return active, cursor, version
}

// Run works, or stands by for the replica that does, until ctx ends.
func (p *Power) Run(ctx context.Context) {
	var watched store.Cursor
	for since := time.Now(); ctx.Err() == nil; {
		active, cursor, version := p.read()
		if cursor != watched || active == nil {
			watched, since = cursor, time.Now()
		}
		free := cursor.Owner == "" || cursor.Owner == p.Replica || time.Since(since) > takeOverAfter
		switch {
		case active == nil:
			p.Store.Wait(ctx, version, store.PowerTopic)
		case p.Replica == "" || free && p.pulse(ctx, cursor, p.Replica):
			p.work(ctx)
		default:
			pause(ctx, p.Timing.Poll)
		}
	}
}

// pulse gives the work to an owner, unless the cursor has changed since it was seen.
func (p *Power) pulse(ctx context.Context, seen store.Cursor, owner string) bool {
	return p.Store.Update(ctx, func(tx *store.Tx) error {
		if tx.Cursor(powerCursor) != seen {
			return errReplaced
		}
		tx.PutCursor(store.Cursor{Name: powerCursor, Owner: owner, Pulse: seen.Pulse + 1})
		return nil
	}) == nil
}

var errReplaced = errors.New("another replica has taken over")

// work returns when no action is left, or when this replica may have been replaced.
func (p *Power) work(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if p.Replica != "" {
		workers.Go(func() { p.keepWork(ctx, stop) })
	}
	for ctx.Err() == nil {
		active, cursor, version := p.read()
		if active == nil {
			if p.Replica != "" && cursor.Owner == p.Replica { // so the next action need not wait, should this replica stop
				p.pulse(ctx, cursor, "")
			}
			return
		}
		for _, action := range active {
			if p.take(action.MAC) {
				workers.Go(func() { p.carryOut(ctx, action.MAC) })
			}
		}
		waiting, cancel := context.WithTimeout(ctx, p.Timing.Poll)
		p.Store.Wait(waiting, version, store.PowerTopic)
		cancel()
	}
}

// keepWork calls stop well before another replica may take over, even while a write hangs.
func (p *Power) keepWork(ctx context.Context, stop func()) {
	const margin = takeOverAfter * 2 / 3
	lapse := time.AfterFunc(margin/2, stop) // the first pulse may have been slow
	defer lapse.Stop()
	for wait := time.Duration(0); pause(ctx, wait); wait = margin / 4 {
		began := time.Now()
		if _, cursor, _ := p.read(); cursor.Owner == p.Replica && p.pulse(ctx, cursor, p.Replica) {
			lapse.Reset(margin - time.Since(began))
		}
	}
}

func (p *Power) take(mac groups.MAC) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.working[mac] || len(p.working) >= p.Sessions {
		return false
	}
	p.working[mac] = true
	return true
}

func (p *Power) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// decide stores a step, unless another replica has the work.
func (p *Power) decide(ctx context.Context, step func(*store.Tx)) error {
	err := p.Store.Update(ctx, func(tx *store.Tx) error {
		if p.Replica != "" && tx.Cursor(powerCursor).Owner != p.Replica {
			return errReplaced
		}
		step(tx)
		return nil
	})
	if err != nil {
		return unstored{err}
	}
	return nil
}

// unstored is a failure of ours and not the BMC's. The action is taken up again from its stored step.
type unstored struct{ error }
