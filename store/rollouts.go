package store

import (
	"iter"
	"maps"
	"sync"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// rollouts and bindings are by Scope.Key, and inventories by their own.
var (
	rollouts    = newTable[lifecycle.Rollout](bucket{name: "rollouts", topic: RolloutTopic})
	bindings    = newTable[*lifecycle.Binding](bucket{name: "bindings", topic: bindingTopic})
	inventories = newTable[assets.Inventory](bucket{name: "inventories"})
)

func bindingTopic(string) Topic { return BindingsTopic }

func (s *state) Rollout(key string) lifecycle.Rollout    { return rollouts.in(s)[key] }
func (s *state) Rollouts() iter.Seq[lifecycle.Rollout]   { return maps.Values(rollouts.in(s)) }
func (s *state) Inventories() iter.Seq[assets.Inventory] { return maps.Values(inventories.in(s)) }

func (s *state) Binding(key string) *lifecycle.Binding {
	if b := bindings.in(s)[key]; b != nil {
		return b
	}
	return &lifecycle.Binding{}
}

func (s *state) Inventory(key string) *assets.Inventory {
	if i, found := inventories.in(s)[key]; found {
		return &i
	}
	return nil
}

func (tx txWriter) PutRollout(r lifecycle.Rollout)               { rollouts.set(tx.Tx, r.Key(), &r) }
func (tx txWriter) PutBinding(key string, b *lifecycle.Binding)  { bindings.set(tx.Tx, key, &b) }
func (tx txWriter) PutInventory(key string, i *assets.Inventory) { inventories.set(tx.Tx, key, i) }

// Bindings returns what each rollout is bound to. The caller must not change them.
func (s *Store) Bindings() (all []*lifecycle.Binding) {
	s.Read(func(v View) { all = bindings.sorted(v.state) })
	return all
}

// headcounts has a lock because readers, which share a state, bring them up to date.
type headcounts struct {
	mu    sync.Mutex
	byKey map[string]*lifecycle.Headcount
}

func (s *state) Headcount(key string, use func(*lifecycle.Headcount)) {
	all := s.headcounts
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey == nil {
		all.byKey = map[string]*lifecycle.Headcount{}
	}
	if all.byKey[key] == nil {
		all.byKey[key] = new(lifecycle.Headcount)
	}
	use(all.byKey[key])
}

// touch is called only while the state has no reader.
func (all *headcounts) touch(mac groups.MAC) {
	for _, h := range all.byKey {
		h.Touch(mac)
	}
}
