package web

import (
	"context"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// A node with nothing to do gets its answer when something changes, or when its long poll ends.
// If there is no room for that, it is told to sleep.
const (
	waitingPoll = 10 * time.Second
	readyPoll   = 30 * time.Second
	// soonPoll is for the few nodes whose turn or verdict is awaited.
	soonPoll = 3 * time.Second
	// No poll may outlast the agent's patience.
	longestPoll = 30 * time.Second
	// Each report costs a TLS handshake, so a large fleet waits for longer. A node at a gate must
	// still report often enough to count as recent.
	waitingPerSecond, longestWaitingPause = 250, 30 * time.Second
	readyPerSecond, longestReadyPause     = 15, 10 * time.Minute
	// pollsOfEachGate is how many polls of one gate may use the last quarter of the room.
	pollsOfEachGate = 16
	// A change may end thousands of polls. They are answered at a pace, so that the first to come back
	// does not queue behind the rest.
	wakesPerSecond, wakesAtOnce = 500, 4
)

// polls counts the open long polls, and keeps room for a small gate beside a large one.
type polls struct {
	mu          sync.Mutex
	limit, open int
	byGate      map[string]int
}

func newPolls(limit int) *polls { return &polls{limit: limit, byGate: map[string]int{}} }

func (p *polls) enter(gate string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open >= p.limit || p.open >= p.limit*3/4 && p.byGate[gate] >= pollsOfEachGate {
		return false
	}
	p.open++
	p.byGate[gate]++
	return true
}

func (p *polls) leave(gate string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open--
	if p.byGate[gate]--; p.byGate[gate] == 0 {
		delete(p.byGate, gate)
	}
}

func pauseFor(idle bool, nodes int) time.Duration {
	fleet := time.Duration(nodes) * time.Second
	if idle {
		return min(max(readyPoll, fleet/readyPerSecond), longestReadyPause)
	}
	return min(max(waitingPoll, fleet/waitingPerSecond), longestWaitingPause)
}

// logEvery is how often a node may report only because its run has printed more.
func logEvery(nodes int) time.Duration {
	return min(max(2*time.Second, time.Duration(nodes)*time.Second/waitingPerSecond), waitingPoll-time.Second)
}

// longPoll returns when the node may have something to do, or at once with a time for it to sleep.
func (s *server) longPoll(c echo.Context, mac groups.MAC, answer lifecycle.Answer, since store.Version) time.Duration {
	topics, nodes, gate := []store.Topic{store.MachineTopic(mac)}, 0, ""
	s.Store.Read(func(v store.View) { topics, nodes = append(topics, store.MachineTopic(v.Key(mac))), v.Enrolled() })
	if answer.Bootstrap != nil {
		gate = answer.Bootstrap.ID
	}
	for _, scope := range []lifecycle.Scope{{Bootstrap: gate}, {Profile: answer.Profile}} {
		topics = append(topics, store.RolloutTopic(scope.Key()))
	}
	// Only an operator's action gives a ready machine something to do.
	idle := answer.Stage == lifecycle.Ready && !answer.Bootstrap.NeedsMembers() && answer.Urgency == lifecycle.Idle &&
		!answer.Prove
	room, pause := s.readyPolls, pauseFor(idle, nodes)
	if answer.Urgency == lifecycle.Soon {
		pause = soonPoll
	}
	if !idle {
		room = s.waitingPolls
		topics = append(topics, store.DefinitionsTopic, store.GateTopic(gate))
		if answer.After != "" {
			topics = append(topics, store.GateTopic(answer.After), store.ReadyTopic(answer.After))
		}
	}
	if s.AnswerAtOnce || pause > longestPoll || !room.enter(gate) {
		return pause
	}
	defer room.leave(gate)
	ctx, cancel := context.WithTimeout(c.Request().Context(), pause)
	defer cancel()
	if s.Store.Wait(ctx, since, topics...) {
		_ = s.wakes.Wait(ctx) // the poll's end is soon enough
	}
	return 0
}
