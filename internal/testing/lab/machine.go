//go:build linux

package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"
)

// Machine is what a Node and a VM have in common: power, a console and a root shell.
type Machine struct {
	Name, MAC string
	// TPM is the folder of swtpm's state, or "". It may be changed while the machine is off.
	TPM string

	t       T
	console *transcript
	seen    int // how much of the console WaitConsole has passed
	// boot runs the machine once, until it goes down or ctx ends. It calls up when the machine takes
	// commands, and reports whether the machine asked to be started again.
	boot func(ctx context.Context, up func(shell)) (again bool, err error)
	cut  func() // cuts the power, and returns once the machine is down

	mu    sync.Mutex
	state machineState
}

type machineState struct {
	on    bool
	shell shell // nil until the machine is up
	boots int
	err   error // why it stopped
}

// shell runs a command on a machine that is up.
type shell func(ctx context.Context, command string) (Result, error)

// machineName checks a machine's MAC, and names the machine after it unless it has a name.
func (l *Lab) machineName(kind, name, mac string) string {
	l.t.Helper()
	address, err := net.ParseMAC(mac)
	if err != nil {
		l.t.Fatalf("a %s needs a MAC address: %v", kind, err)
	}
	return cmp.Or(name, fmt.Sprintf("%s-%x", kind, []byte(address[3:])))
}

func (m *Machine) read() machineState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *Machine) change(f func(*machineState)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f(&m.state)
}

// PowerOn starts the machine with the disk that it had, and returns at once.
func (m *Machine) PowerOn() {
	m.t.Helper()
	if m.read().on {
		m.t.Fatalf("%s is already on", m.Name)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	m.cut = func() {
		cancel()
		<-done
	}
	m.change(func(s *machineState) { s.on, s.err = true, nil })
	go func() {
		defer close(done)
		err := m.keepBooting(ctx)
		fmt.Fprintf(m.console, "\nlab: off: %v\n", err)
		m.change(func(s *machineState) { s.on, s.err = false, err })
	}()
}

// keepBooting returns the reason that the machine stopped for good.
func (m *Machine) keepBooting(ctx context.Context) error {
	for {
		fmt.Fprintf(m.console, "\nlab: starting at %s\n", time.Now().Format(time.TimeOnly))
		again, err := m.boot(ctx, func(sh shell) {
			m.change(func(s *machineState) { s.shell, s.boots = sh, s.boots+1 })
		})
		m.change(func(s *machineState) { s.shell = nil })
		switch {
		case ctx.Err() != nil:
			return errors.New("its power was cut")
		case err != nil:
			return err
		case !again:
			return errors.New("it powered itself off")
		}
	}
}

// PowerOff cuts the power with no warning, if it is on, and returns once the machine is down.
func (m *Machine) PowerOff() {
	if m.cut != nil {
		m.cut()
	}
}

// Boots counts the times that the machine has come up far enough to take commands.
func (m *Machine) Boots() int { return m.read().boots }

// WaitUp returns once the machine takes commands. Its other units may still be starting.
func (m *Machine) WaitUp() {
	m.t.Helper()
	m.waitBoots(1)
}

// WaitBoots returns once the machine is up for the nth time, or a later one.
func (m *Machine) WaitBoots(n int) {
	m.t.Helper()
	m.waitBoots(n)
}

func (m *Machine) waitBoots(n int) shell {
	m.t.Helper()
	var state machineState
	Eventually(m.t, patience, m.Name+" to be up", func() error {
		state = m.read()
		if state.on && (state.shell == nil || state.boots < n) {
			return fmt.Errorf("it has been up %d times, and its console ends:\n%s", state.boots, tail(m.Console(), 5))
		}
		return nil
	})
	if !state.on {
		m.t.Fatalf("%s is off: %v", m.Name, state.err)
	}
	return state.shell
}

// WaitOff returns once the machine has stopped by itself, as it does when Ignition fails, and says why.
func (m *Machine) WaitOff() error {
	m.t.Helper()
	Eventually(m.t, patience, m.Name+" to stop", func() error {
		if m.read().on {
			return errors.New("it is still on")
		}
		return nil
	})
	return m.read().err
}

// Reboot runs systemctl reboot, and returns once the machine is up again.
func (m *Machine) Reboot() {
	m.t.Helper()
	m.WaitUp()
	boots := m.Boots()
	m.Exec("systemctl reboot") // which may be killed before it gives a status
	m.WaitBoots(boots + 1)
}

// Exec waits until the machine is up, and runs a bash command on it as root.
func (m *Machine) Exec(command string) Result {
	m.t.Helper()
	sh := m.waitBoots(1)
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	result, err := sh(ctx, command)
	if err != nil {
		m.t.Fatalf("on %s, %s: %v", m.Name, command, err)
	}
	return result
}

// Must is Exec for a command that has to succeed. It returns the output, trimmed.
func (m *Machine) Must(command string) string {
	m.t.Helper()
	return m.Exec(command).must(m.t, "on "+m.Name+", "+command)
}

// Until repeats a command until it succeeds, through any reboots, and returns its output, trimmed.
func (m *Machine) Until(command string) string {
	m.t.Helper()
	var result Result
	Eventually(m.t, patience, fmt.Sprintf("%q to succeed on %s", command, m.Name), func() error {
		m.t.Helper()
		result = m.Exec(command)
		return result.Err()
	})
	return strings.TrimSpace(result.Stdout)
}

// Console returns all that the machine has printed, over all its boots, Ignition's log included.
func (m *Machine) Console() string { return m.console.plain() }

// WaitConsole returns once text is on the console, after the text that it last waited for.
func (m *Machine) WaitConsole(text string) {
	m.t.Helper()
	Eventually(m.t, patience, fmt.Sprintf("%q on the console of %s", text, m.Name), func() error {
		m.t.Helper()
		state, unseen := m.read(), m.Console()[m.seen:]
		if i := strings.Index(unseen, text); i >= 0 {
			m.seen += i + len(text)
			return nil
		}
		if !state.on {
			m.t.Fatalf("%s is off and never printed %q: %v", m.Name, text, state.err)
		}
		return fmt.Errorf("it ends:\n%s", tail(unseen, 5))
	})
}
