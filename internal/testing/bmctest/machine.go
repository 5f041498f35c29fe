// Package bmctest has BMCs for tests: one for Redfish with a switch for each quirk of the real ones, and one for IPMI.
package bmctest

import (
	"slices"
	"sync"
)

// The account that every BMC here has at first.
const (
	Username = "operator"
	Password = "Zq8-hunter2-Vn4"
)

// Machine is what a BMC controls.
type Machine struct {
	UUID string
	MACs []string
	// Switched, if set, is called at each change of power. from is "", "network", "disk" or the URL of the media.
	Switched func(on bool, from string)

	mu      sync.Mutex
	on      bool
	next    string
	history []string
}

// IsOn reports whether it has power.
func (m *Machine) IsOn() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.on
}

// History returns each change: "off", "on", or "on from" and the device.
func (m *Machine) History() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.history)
}

// Running marks it as on since before the test, and returns it.
func (m *Machine) Running() *Machine {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.on = true
	return m
}

// BootOnce sets the device of its next boot.
func (m *Machine) BootOnce(from string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.next = from
}

// Switch turns it on or off, as its button would.
func (m *Machine) Switch(on bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.on == on {
		return
	}
	change, from := "off", ""
	if m.on = on; on {
		change, from, m.next = "on", m.next, ""
	}
	if from != "" {
		change += " from " + from
	}
	if m.history = append(m.history, change); m.Switched != nil {
		m.Switched(on, from)
	}
}
