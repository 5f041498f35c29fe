//go:build linux && e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// withBMC returns the files of machine n, whose BMC is on a port of the host.
func withBMC(n int, host string) files {
	return files{groupPath(n): fmt.Sprintf("%s\nbmc: b%d", group(n), n), fmt.Sprintf("bmcs/b%d.yaml", n): fmt.Sprintf(
		"{url: 'redfish://%s:%d', username: %s, password: %s}", host, 4000+n, bmctest.Username, bmctest.Password)}
}

func runningMachine(t *testing.T, host *lab.Host, n int, quirks bmctest.Quirks) *bmctest.Redfish {
	return bmctest.NewRedfish(t, (&bmctest.Machine{MACs: []string{mac(n)}}).Running(), quirks, host.Listen(4000+n))
}

func (s *site) awaitPower(n int) lifecycle.MachineStatus {
	s.t.Helper()
	return s.awaitStatus(mac(n), "to end its power action", func(m lifecycle.MachineStatus) bool { return !m.Power.Step.Active() })
}

// The server changes its records only between requests to a BMC. So each machine's cycle is stopped at another
// of those requests, and one SIGKILL then meets every point at once.
func TestKillingTheServerAnywhereInAPowerCycle(t *testing.T) {
	t.Parallel()
	const maxRequests = 24
	fates := []string{"lost", "carried out", "carried out, and someone presses the button"}
	all, quirks := base(), bmctest.Quirks{SlowOff: true}
	for n := range 1 + maxRequests*len(fates) {
		for name, text := range withBMC(n, "10.77.0.50") {
			all[name] = text
		}
	}
	s := startSite(t, lab.ServerConfig{Files: all, Args: []string{"--power-interval", "0"}})
	host := s.bmcHost(0)
	var requests []string
	whole := runningMachine(t, host, 0, quirks)
	whole.Intercept(func(request string) bool { requests = append(requests, request); return true })
	s.server.MustCLI("power", "cycle", mac(0), "--yes")
	if whole.Intercept(nil); len(requests) > maxRequests || !slices.Contains(requests, "POST Reset On") {
		t.Fatalf("a cycle is %q", requests)
	}

	var held atomic.Int32
	var answered sync.WaitGroup
	killed, fakes, names := make(chan struct{}), map[int]*bmctest.Redfish{}, []string{"power", "cycle", "--yes"}
	for n := 1; n <= len(requests)*len(fates); n++ {
		var count atomic.Int32
		fakes[n], names = runningMachine(t, host, n, quirks), append(names, mac(n))
		answered.Add(1)
		fakes[n].Intercept(func(string) bool {
			if int(count.Add(1))-1 != (n-1)/len(fates) {
				return true
			}
			defer answered.Done()
			held.Add(1)
			<-killed
			return fates[(n-1)%len(fates)] != "lost"
		})
	}
	s.server.StartCLI(names...)
	s.eventually("every cycle to reach its point", func() error { return mentions(fmt.Sprint(held.Load()), fmt.Sprint(len(fakes))) })
	s.server.Kill()
	close(killed)
	answered.Wait()
	for n, fake := range fakes {
		if fake.AwaitIdle(); strings.Contains(fates[(n-1)%len(fates)], "button") {
			fake.Switch(true)
		}
	}
	s.server.Start()

	outcomes := map[string]int{}
	for n, fake := range fakes {
		m, history := s.awaitPower(n), strings.Join(fake.History(), ", ")
		cycled := strings.HasPrefix(history, "off, on")
		outcomes[fmt.Sprintf("%s: %q", m.Power.Step, history)]++
		if strings.Count(history, "off") > 1 || !fake.IsOn() || !cycled && m.Problem == "" {
			t.Errorf("when %q was %s, the machine went %q, and is %+v with the problem %q",
				requests[(n-1)/len(fates)], fates[(n-1)%len(fates)], history, m.Power, m.Problem)
		}
	}
	t.Logf("%d requests in a cycle: %v", len(requests), outcomes)
}

func TestAnotherReplicaFinishesAPowerCycle(t *testing.T) {
	t.Parallel()
	all := withBMC(1, "10.77.0.50")
	r := newReplicated(t, 2, 1, all)
	fake := runningMachine(t, r.bmcHost(0), 1, bmctest.Quirks{})
	for round, lose := range []func(*lab.Server) (mend func()){
		func(s *lab.Server) func() { return r.Partition([]*lab.Host{s.Host}, []*lab.Host{r.etcd[0].Host}) },
		func(s *lab.Server) func() { s.Kill(); return s.Start },
	} {
		// The first replica has cut the power, and is lost as it sets the boot device.
		var first sync.Once
		reached, lost := make(chan struct{}), make(chan struct{})
		fake.Intercept(func(request string) (passes bool) {
			passes = true
			if request == "PATCH 1" {
				first.Do(func() { passes = false; close(reached) })
			}
			if !passes {
				<-lost
			}
			return passes
		})
		r.replicas[1].Stop()
		r.server = r.replicas[0]
		r.server.StartCLI("power", "cycle", mac(1), "--yes")
		<-reached
		r.replicas[1].Start()
		mend := lose(r.replicas[0])
		r.server = r.replicas[1]
		m := r.awaitPower(1)
		close(lost)
		mend()
		r.replicas[0].AwaitReady()
		r.expectHistory(fake.Machine, slices.Repeat([]string{"off", "on from network"}, round+1)...)
		if m.Power.Step != lifecycle.PowerDone {
			t.Fatalf("it is %+v", m.Power)
		}
	}
}
