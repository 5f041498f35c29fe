//go:build linux && e2e

package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// patience is spent only when a test is about to fail.
const patience = 4 * time.Minute

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores. The command line overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// sample returns a function that runs one case of a table as a parallel subtest. With -short, as in make e2e, that
// function runs only the cases that are named here, and leaves the others to make e2e-long.
func sample(t *testing.T, names ...string) (run func(name string, test func(*testing.T))) {
	var seen []string
	t.Cleanup(func() {
		for _, name := range names {
			if !slices.Contains(seen, name) {
				t.Errorf("the sample names the case %q, which the test does not have", name)
			}
		}
	})
	return func(name string, test func(*testing.T)) {
		seen = append(seen, name)
		if !testing.Short() || slices.Contains(names, name) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	}
}

// site is a lab with a server, as its operator sees it.
type site struct {
	*lab.Lab
	t      *testing.T
	server *lab.Server
}

func startSite(t *testing.T, config lab.ServerConfig) *site {
	t.Helper()
	l := lab.New(t)
	return &site{l, t, l.StartServer(config)}
}

// newSite serves the base definitions, with others over them.
func newSite(t *testing.T, layers ...files) *site {
	t.Helper()
	all := base()
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return startSite(t, lab.ServerConfig{Files: all})
}

// boot powers on the machine that group(n) selects.
func (s *site) boot(n int) *lab.Node {
	s.t.Helper()
	return s.BootNode(lab.NodeConfig{MAC: mac(n)})
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) eventually(what string, check func() error) {
	s.t.Helper()
	lab.Eventually(s.t, patience, what, check)
}

func ask[T any](s *site, args ...string) (answer T) {
	s.t.Helper()
	s.check(json.Unmarshal([]byte(s.server.MustCLI(append(args, "--json")...)), &answer))
	return answer
}

func (s *site) machine(mac string) lifecycle.MachineStatus {
	s.t.Helper()
	return ask[lifecycle.MachineStatus](s, "machines", mac)
}

func (s *site) bootstrap(id string) lifecycle.BootstrapStatus {
	s.t.Helper()
	return ask[lifecycle.BootstrapStatus](s, "bootstrap", "status", id)
}

// events counts a machine's events of one kind.
func (s *site) events(mac, kind string) (count int) {
	s.t.Helper()
	for _, event := range ask[[]lifecycle.Event](s, "events", mac) {
		if event.Kind == kind {
			count++
		}
	}
	return count
}

func (s *site) startWait(mac string, stage lifecycle.Stage, timeout time.Duration) *lab.Job {
	s.t.Helper()
	return s.server.StartCLI("wait", mac, "--for", string(stage), "--timeout", timeout.String())
}

// await returns once each machine has reached the stage.
func (s *site) await(stage lifecycle.Stage, macs ...string) {
	s.t.Helper()
	for _, mac := range macs {
		s.check(s.startWait(mac, stage, patience).Wait().Err())
	}
}

// expectStage fails unless each machine is at the stage now, and no further.
func (s *site) expectStage(stage lifecycle.Stage, macs ...string) {
	s.t.Helper()
	for _, mac := range macs {
		if m := s.machine(mac); m.Stage != stage {
			s.t.Fatalf("want stage %s, got %+v", stage, m)
		}
	}
}

// expectTimeOut fails unless a wait for the stage times out, naming the machine and saying the words.
func (s *site) expectTimeOut(mac string, stage lifecycle.Stage, words ...string) {
	s.t.Helper()
	result := s.startWait(mac, stage, 2*time.Second).Wait()
	if err := mentions(result.Stderr, append(words, mac)...); result.Status != 1 || err != nil {
		s.t.Fatalf("want the wait for %s to time out: %v\n%s", stage, err, result)
	}
}

func (s *site) awaitStatus(mac, what string, test func(lifecycle.MachineStatus) bool) (m lifecycle.MachineStatus) {
	s.t.Helper()
	s.eventually(mac+" "+what, func() error {
		s.t.Helper()
		m = s.machine(mac)
		if !test(m) {
			return fmt.Errorf("it is %+v", m)
		}
		return nil
	})
	return m
}

func (s *site) awaitProblem(mac string, words ...string) lifecycle.MachineStatus {
	s.t.Helper()
	return s.awaitStatus(mac, fmt.Sprintf("to have a problem with %q", words), func(m lifecycle.MachineStatus) bool {
		return mentions(m.Problem, words...) == nil
	})
}

// awaitDiscovery returns once a machine that no group names has asked to boot.
func (s *site) awaitDiscovery(mac string) {
	s.t.Helper()
	s.eventually(mac+" to ask to boot", func() error { return mentions(s.server.MustCLI("machines"), mac) })
	s.expectStage(lifecycle.Discovered, mac)
}

// awaitRound returns once each machine has asked the server afresh what to do, done it, and
// asked again. It lets a test say that something has not happened.
func (s *site) awaitRound(machines ...*lab.Machine) {
	s.t.Helper()
	for range 2 {
		seen := map[string]time.Time{}
		for _, m := range machines {
			seen[m.MAC] = s.machine(m.MAC).LastSeen
		}
		for _, m := range machines {
			s.awaitStatus(m.MAC, "to report again", func(now lifecycle.MachineStatus) bool { return now.LastSeen.After(seen[m.MAC]) })
		}
	}
}

// expectUnseen fails if the text is in anything that an operator's tools or the server's log show.
func (s *site) expectUnseen(text string) {
	s.t.Helper()
	for _, shown := range []string{s.server.Log(), s.server.MustCLI("events", "--json"), s.server.MustCLI("machines", "--json")} {
		if strings.Contains(shown, text) {
			s.t.Errorf("%q is shown in:\n%s", text, shown)
		}
	}
}

func mentions(text string, words ...string) (err error) {
	for _, word := range words {
		if !strings.Contains(text, word) {
			err = errors.Join(err, fmt.Errorf("%q is not in:\n%s", word, text))
		}
	}
	return err
}

// expect fails unless a command on the machine prints want.
func (s *site) expect(m *lab.Machine, command, want string) {
	s.t.Helper()
	if got := m.Must(command); got != want {
		s.t.Fatalf("on %s, %s printed %q, want %q", m.Name, command, got, want)
	}
}

// tally counts the times that "note NAME" has run on the nodes, which may be off.
func tally(name string, nodes ...*lab.Node) (count int) {
	for _, node := range nodes {
		notes, _ := node.ReadFile("/var/notes/" + name) // there is none before the first
		count += strings.Count(string(notes), "\n")
	}
	return count
}

// expectTally fails unless each of the nodes, in order, has its count.
func (s *site) expectTally(name string, nodes []*lab.Node, want ...int) {
	s.t.Helper()
	for i, node := range nodes {
		if got := tally(name, node); got != want[i] {
			s.t.Fatalf("%s has noted %q %d times, want %d", node.Name, name, got, want[i])
		}
	}
}

func (s *site) expectTotal(name string, want int, nodes ...*lab.Node) {
	s.t.Helper()
	if got := tally(name, nodes...); got != want {
		s.t.Fatalf("the nodes have noted %q %d times in all, want %d", name, got, want)
	}
}

// awaitNote returns the first of the nodes to have noted the name.
func (s *site) awaitNote(name string, nodes ...*lab.Node) (first *lab.Node) {
	s.t.Helper()
	s.eventually("a node to note "+name, func() error {
		for _, first = range nodes {
			if tally(name, first) > 0 {
				return nil
			}
		}
		return errors.New("none has")
	})
	return first
}
