package store

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Version orders transactions within one run of the store.
type Version uint64

// Topic is something whose changes can be waited for.
type Topic string

// The global topics. A change to the groups of a few machines signals only their MachineTopic.
const (
	DefinitionsTopic Topic = "definitions"
	EventsTopic      Topic = "events"
	PendingTopic     Topic = "pending" // more definitions are pending
	ReplicasTopic    Topic = "replicas"
	BindingsTopic    Topic = "bindings" // a rollout has started or ended
	activatedTopic   Topic = "activated"
)

// MachineTopic changes with each of a machine's events.
func MachineTopic(mac groups.MAC) Topic { return Topic("machine/" + mac) }

// GateTopic changes with a gate's record.
func GateTopic(id string) Topic { return Topic("gate/" + id) }

// RolloutTopic changes with the rollout of the lifecycle.Scope that has the key.
func RolloutTopic(key string) Topic { return Topic("rollout/" + key) }

// ReadyTopic changes when a member becomes ready, and the bootstrap then is.
func ReadyTopic(id string) Topic { return Topic("ready/" + id) }

type watchers struct {
	mu   sync.Mutex
	seed maphash.Seed
	// changed is each topic's last Version, by hash so that it cannot grow.
	// A collision only makes a Wait return early.
	changed [1 << 16]Version
	waiting map[Topic]waiters
}

type waiters map[chan struct{}]struct{}

func (w *watchers) last(topic Topic) *Version {
	return &w.changed[maphash.String(w.seed, string(topic))%uint64(len(w.changed))]
}

func (w *watchers) signal(version Version, topics []Topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, topic := range topics {
		*w.last(topic) = version
		for wake := range w.waiting[topic] {
			select {
			case wake <- struct{}{}:
			default:
			}
		}
	}
}

// Wait returns true once a transaction later than since has changed one of the
// topics, and false if ctx ends first. It may return true with no such change,
// so the caller must check again.
func (s *Store) Wait(ctx context.Context, since Version, topics ...Topic) bool {
	w, wake := s.watchers, make(chan struct{}, 1)
	w.mu.Lock()
	if slices.ContainsFunc(topics, func(topic Topic) bool { return *w.last(topic) > since }) {
		w.mu.Unlock()
		return true
	}
	for _, topic := range topics {
		if w.waiting[topic] == nil {
			w.waiting[topic] = waiters{}
		}
		w.waiting[topic][wake] = struct{}{}
	}
	w.mu.Unlock()

	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, topic := range topics {
			delete(w.waiting[topic], wake)
			if len(w.waiting[topic]) == 0 {
				delete(w.waiting, topic)
			}
		}
	}()
	select {
	case <-wake:
		return true
	case <-ctx.Done():
		return false
	}
}
