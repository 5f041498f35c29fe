package lifecycle

import (
	"slices"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// A record lists the inventories of the bundles that its node has laid out. They are stored once for all
// machines, and tell a rollout which paths have changed.

// keepInventories stores those of a manifest, and returns their keys.
func (w World) keepInventories(manifest *assets.Manifest) (keys []string) {
	for _, inventory := range manifest.Inventories() {
		if w.Records.Inventory(inventory.Key) == nil {
			w.Changes.PutInventory(inventory.Key, &inventory)
		}
		keys = append(keys, inventory.Key)
	}
	return keys
}

// noteInventories waits while there is a replica of the first version, which a new kind of record would stop.
func (w World) noteInventories(m *Machine, plan *Plan) {
	node := &m.Node
	if node.Inventories == nil && node.Agent != "" && w.Records.Mark() > 0 &&
		plan != nil && plan.Manifest.Revision() == node.Confirmed {
		node.Inventories = w.keepInventories(plan.Manifest)
	}
}

// noteLaid believes a node that has passed its gate, and has laid out files in a turn that the records have lost.
func (w World) noteLaid(m *Machine, plan *Plan, r Report) {
	node, laid := &m.Node, ShortRevision(r.Laid)
	if !node.Passed || node.Agent == "" || laid == "" || m.Roll.changesFiles() {
		return
	}
	if node.Laid != "" && node.Laid != laid {
		node.Confirmed, node.Inventories = r.Laid, nil
		if plan != nil {
			node.Confirmed = w.withPlaceholders(plan, r.Laid)
		}
	}
	node.Laid = laid
	w.noteInventories(m, plan)
}

func (v View) inventoriesOf(m *Machine) (all []assets.Inventory) {
	for _, key := range m.Node.Inventories {
		if inventory := v.Records.Inventory(key); inventory != nil {
			all = append(all, *inventory)
		}
	}
	return all
}

// UnusedInventories returns the keys of those that no record lists.
func (v View) UnusedInventories() (keys []string) {
	used := map[string]bool{}
	for m := range v.Records.All() {
		for _, key := range slices.Concat(m.Node.Inventories, m.Roll.Inventories, m.Undo.inventories()) {
			used[key] = true
		}
	}
	for inventory := range v.Records.Inventories() {
		if !used[inventory.Key] {
			keys = append(keys, inventory.Key)
		}
	}
	return keys
}

// SweepInventories deletes them.
func (w World) SweepInventories() {
	for _, key := range w.UnusedInventories() {
		w.Changes.PutInventory(key, nil)
	}
}
