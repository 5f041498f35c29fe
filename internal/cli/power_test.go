package cli_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"go.etcd.io/bbolt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// poweredRack is a cluster whose machines have BMCs, and are off.
type poweredRack struct {
	*terminal
	server *st.Server
	bmcs   []*bmctest.Redfish // from 1
	files  st.Files
}

func uuidOf(n int) string { return fmt.Sprintf("0a1b2c3d-4e5f-6071-8293-%012x", n) }

func bmcFile(url, more string) string {
	return fmt.Sprintf("url: %s\nusername: %s\npassword: %s\n%s\n", url, bmctest.Username, bmctest.Password, more)
}

func newRack(t *testing.T, n int) *poweredRack {
	r := &poweredRack{files: st.Kept(n, ""), bmcs: make([]*bmctest.Redfish, n+1)}
	for i := 1; i <= n; i++ {
		r.bmcs[i] = bmctest.NewRedfish(t, &bmctest.Machine{UUID: uuidOf(i), MACs: []string{st.MAC(i)}}, bmctest.Quirks{})
		r.files[fmt.Sprintf("bmcs/b%d.yaml", i)] = bmcFile(r.bmcs[i].URL(), "")
		r.files[fmt.Sprintf("groups/node%d.yaml", i)] = st.Group(i, fmt.Sprintf("bootstrap: cluster\nbmc: b%d", i))
	}
	r.server = st.New(t, r.files)
	r.server.Config.BMCTiming = bmc.Timing{Answer: time.Minute, Settle: time.Minute, Poll: 5 * time.Millisecond}
	r.server.Start()
	r.terminal = at(t, r.server)
	return r
}

func (r *poweredRack) expect(n int, want ...string) {
	r.t.Helper()
	if got := r.bmcs[n].History(); !slices.Equal(got, want) {
		r.t.Fatalf("machine %d went %q, want %q", n, got, want)
	}
}

// hold keeps a BMC from answering a request until release is called. reached returns once that has come.
func (r *poweredRack) hold(n int, request string) (reached, release func()) {
	var came atomic.Bool
	gate := make(chan struct{})
	r.bmcs[n].Intercept(func(got string) bool {
		if got == request {
			came.Store(true)
			select {
			case <-gate:
			case <-r.t.Context().Done():
			}
		}
		return true
	})
	return func() { st.Eventually(r.t, request, came.Load) }, func() { close(gate) }
}

func (r *poweredRack) queue(n int, body string) {
	r.t.Helper()
	if reply := r.server.API("POST", fmt.Sprintf("/machines/node%d/power", n), body); reply.Status != http.StatusOK {
		r.t.Fatal(reply.Body)
	}
}

func (r *poweredRack) ended(n int) (m lifecycle.MachineStatus) {
	st.Eventually(r.t, "the action to end", func() bool {
		m = r.machine(fmt.Sprint("node", n))
		return !m.Power.Step.Active()
	})
	return m
}

func TestPower(t *testing.T) {
	t.Parallel()
	r := newRack(t, 2)
	r.run("machines node1", 0, "run pilotlight power on "+st.MAC(1), "not known")
	r.run("power status --bootstrap cluster", 0, st.MAC(1)+"  b1   off", st.MAC(2)+"  b2   off")
	r.run("power on --bootstrap cluster", 0, "node1 ("+st.MAC(1)+") is on, and boots from network")
	r.run("power on node1 --boot disk", 0, "was left as it is")
	r.run("power cycle node1", 1, "power is cut at once", "nothing was changed")
	r.run("power cycle node1 --boot floppy", 2, "not one of")
	r.run("power cycle node1 --boot disk --yes", 0, "boots from disk")
	r.run("power off node2 --yes", 0, "is off")
	r.expect(1, "on from network", "off", "on from disk")
	r.expect(2, "on from network", "off")
	r.run("events node1", 0, "a power cycle was asked for, to boot from disk", "is to cut its power", "it is powered on")
	r.run("doctor", 0, `"b2" says that `+st.MAC(2)+" is off")

	seen := fmt.Sprintf(`{"action": "cycle", "seen": {"mac": %q, "attempt": 1, "power_actions": 2}}`, st.MAC(1))
	st.Contains(t, r.server.API("POST", "/machines/node1/power", seen).Body, "has been asked for since you looked")
	for range 2 {
		r.queue(2, `{"action": "cycle", "key": "once"}`)
		r.ended(2)
	}
	r.expect(2, "on from network", "off", "on from network")
}

func TestReprovisionWithPower(t *testing.T) {
	t.Parallel()
	r := newRack(t, 2)
	r.server.Edit(st.Files{"groups/node2.yaml": st.Group(2, "bootstrap: cluster")})
	r.bmcs[1].Running()
	r.server.BringUp(2)
	r.run("reprovision node1 node2 --power --yes", 1, "node2 ("+st.MAC(2)+") has no BMC")
	if r.machine("node1").Attempt != 1 {
		t.Fatal("it was reprovisioned, though the other could not be")
	}

	t.Log("a cancel stops a cycle that has not begun")
	reached, release := r.hold(1, "GET NICs")
	r.server.API("POST", "/machines/node1/reprovision", `{"power": true}`)
	reached()
	r.run("reprovision node1 --cancel --yes", 0)
	release()
	r.run("reprovision node1 --power --yes", 0, "boots from network")
	r.expect(1, "off", "on from network")

	t.Log("a machine that has begun its attempt by itself is not cut")
	reached, release = r.hold(1, "GET NICs")
	r.server.API("POST", "/machines/node1/reprovision", `{"power": true}`)
	reached()
	st.Must(t, r.server.Node(st.MAC(1), "127.0.0.1").Ignite(t.Context()))
	release()
	r.ended(1)
	r.expect(1, "off", "on from network")
}

func TestARolloutCyclesThroughTheBMC(t *testing.T) {
	t.Parallel()
	r := newRack(t, 1)
	r.server.Edit(st.Files{"groups/node1.yaml": st.Group(1, "bmc: b1")})
	r.bmcs[1].Running()
	r.server.Get("/ipxe?mac=" + st.MAC(1))
	node := r.server.BringUp(1)[0]
	r.server.Edit(st.Files{"ignition/node.yaml": r.files["ignition/node.yaml"] + "    - path: /etc/new\n"})
	reached, release := r.hold(1, "POST Reset ForceOff")
	r.run("rollout start --profile node --reprovision --yes", 0)
	var refusal error
	st.Eventually(t, "its turn", func() bool {
		_, refusal = node.Step(t.Context())
		return refusal != nil
	})
	reached()
	if _, refusal = node.Step(t.Context()); refusal == nil || !strings.HasSuffix(strings.TrimSpace(refusal.Error()), "reboot") {
		t.Errorf("its agent must not reboot it as well, and is told %q", refusal)
	}
	release()
	r.ended(1)
	r.expect(1, "off", "on from network")
	if _, refusal = node.Step(t.Context()); refusal == nil || strings.HasSuffix(strings.TrimSpace(refusal.Error()), "reboot") {
		t.Errorf("an old system that has come back must reboot itself, and is told %q", refusal)
	}
}

func TestPowerIsCutOnlyForTheRightMachine(t *testing.T) {
	t.Parallel()
	r := newRack(t, 2)
	r.bmcs[2].Running()
	r.server.Edit(st.Files{"bmcs/b1.yaml": r.files["bmcs/b2.yaml"], "bmcs/b2.yaml": r.files["bmcs/b1.yaml"]})
	r.run("power off node1 --yes", 1, "nothing was changed", "which belongs to "+st.MAC(2))
	r.run("power on node2", 1, "which belongs to "+st.MAC(1))
	r.run("doctor", 1, "which belongs to "+st.MAC(1))
	r.run("machines node1", 0, "problem:", "correct its url, or the group's bmc")
	r.expect(1)
	r.expect(2)

	t.Log("IPMI lists no address, so the machine must have shown its UUID, or the operator must vouch")
	machine := (&bmctest.Machine{UUID: uuidOf(7)}).Running()
	url := bmctest.NewIPMI(t, machine, 0, 3).URL
	r.server.Edit(st.Files{"bmcs/b1.yaml": bmcFile(url, "")})
	r.run("power status node1", 0, "nothing shows that it is the BMC of")
	r.run("power cycle node1 --yes", 1, "boot the machine from the network once")
	show := func(n int, uuid string) {
		r.server.Get("/ipxe?mac=" + st.MAC(n) + "&uuid=" + uuid)
		st.Eventually(t, "its UUID", func() bool { return r.machine(st.MAC(n)).UUID == uuid })
	}
	show(1, uuidOf(8))
	r.run("power cycle node1 --yes", 1, "the machine has the UUID "+uuidOf(8))
	show(1, uuidOf(7))
	show(2, uuidOf(7))
	r.run("power cycle node1 --yes", 1, "nothing shows") // as two machines have it
	show(2, uuidOf(2))
	r.run("power cycle node1 --yes", 0)
	show(1, uuidOf(8))
	r.server.Edit(st.Files{"bmcs/b1.yaml": bmcFile(url, "identity: 07000000-0000-9382-7160-5f4e3d2c1b0a")})
	r.run("power off node1 --yes", 0)
	if got := machine.History(); !slices.Equal(got, []string{"off", "on", "off"}) {
		t.Errorf("it went %q", got)
	}
}

func TestABMCInTroubleHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newRack(t, 12)
	r.server.Config.PowerInterval = time.Minute // so only four get a turn, and none may be wasted
	r.server.Edit(st.Files{"bmcs/b1.yaml": bmcFile("redfish://127.0.0.1:1", "")})
	r.bmcs[2].SetPassword("another")
	for n := 3; n <= 6; n++ {
		r.hold(n, "GET Systems")
	}
	for n := 1; n <= 12; n++ {
		r.queue(n, `{"action": "on"}`)
	}
	st.Contains(t, r.ended(1).Problem, `BMC "b1" at 127.0.0.1:1: it cannot be reached`, "nothing was changed")
	st.Contains(t, r.ended(2).Problem, `BMC "b2"`, "refuses the username or the password")
	count := func(step lifecycle.PowerStep) (found int) {
		for n := 7; n <= 12; n++ {
			if r.machine(fmt.Sprint("node", n)).Power.Step == step {
				found++
			}
		}
		return found
	}
	st.Eventually(t, "four to be on", func() bool { return count(lifecycle.PowerDone) >= 4 })
	if waiting := count(lifecycle.PowerQueued); waiting != 2 {
		t.Errorf("%d wait for their turn, want 2", waiting)
	}
	r.bmcs[2].SetPassword(bmctest.Password)
	if r.run("power status node2", 0); r.machine("node2").Problem != "" {
		t.Error("the problem has outlived its cause")
	}
}

func TestAMachineThatIsLeftOffIsAProblemUntilItIsOn(t *testing.T) {
	t.Parallel()
	r := newRack(t, 1)
	r.bmcs[1].Running().Switched = func(bool, string) { go r.bmcs[1].SetPassword("changed meanwhile") }
	r.bmcs[1].Intercept(func(request string) bool { return request != "POST Reset On" })
	r.run("power cycle node1 --yes", 1, "THE MACHINE MAY BE OFF", "refuses the username")
	r.bmcs[1].SetPassword(bmctest.Password)
	r.run("power status node1", 0, "off")
	r.run("machines node1", 0, "THE MACHINE MAY BE OFF")
	r.server.Edit(st.Files{"groups/node1.yaml": st.Group(1, "bootstrap: cluster")})
	r.run("machines node1", 0, "THE MACHINE MAY BE OFF")
	r.server.Get("/ipxe?mac=" + st.MAC(1))
	st.Eventually(t, "the problem to go", func() bool { return r.machine("node1").Problem == "" })
}

func TestARestoreRepeatsNoCycle(t *testing.T) {
	t.Parallel()
	r, backup := newRack(t, 1), filepath.Join(t.TempDir(), "backup")
	r.bmcs[1].Running()
	reached, release := r.hold(1, "GET NICs")
	r.queue(1, `{"action": "cycle"}`)
	reached()
	r.run("backup "+backup, 0)
	release()
	r.ended(1)
	r.server.Stop()
	r.run("restore --replace --yes "+backup, 0)
	r.server.Start()
	st.Contains(t, r.ended(1).Problem, "the records were restored")
	r.expect(1, "off", "on from network")
}

func TestAServerThatComesBackLateCutsNoPower(t *testing.T) {
	t.Parallel()
	r := newRack(t, 1)
	r.bmcs[1].Running()
	reached, release := r.hold(1, "GET NICs")
	r.queue(1, `{"action": "cycle"}`)
	reached()
	r.server.Stop()
	release()
	db, err := bbolt.Open(filepath.Join(r.server.Config.StatePath, statedir.DatabaseFile), 0o600, nil)
	st.Must(t, err)
	st.Must(t, errors.Join(db.Update(func(tx *bbolt.Tx) error {
		key, record := tx.Bucket([]byte("power")).Cursor().First()
		earlier := fmt.Appendf(nil, `"changed":%q`, time.Now().Add(-11*time.Minute).Format(time.RFC3339))
		return tx.Bucket([]byte("power")).Put(key, regexp.MustCompile(`"changed":"[^"]*"`).ReplaceAll(record, earlier))
	}), db.Close()))
	r.server.Start()
	st.Contains(t, r.ended(1).Problem, "it expired", "nothing was changed")
	r.expect(1)
}

func TestTheFirstCertificateIsPinned(t *testing.T) {
	t.Parallel()
	r := newRack(t, 1)
	r.run("power status node1", 0)
	r.run("events", 0, bmc.FingerprintOf(r.bmcs[1].Certificate()))
	r.server.Stop()
	other := st.SelfSigned(t, filepath.Join(t.TempDir(), "other")).Pair
	r.bmcs[1].Replace(tls.Certificate{Certificate: other.Certificate, PrivateKey: other.PrivateKey})
	r.bmcs[1].SetPassword("so that a login would be counted")
	r.run("doctor --address 127.0.0.1:0 --tls-address 127.0.0.1:0 --api-address 127.0.0.1:0 --data-path "+r.server.Config.DataPath, 0,
		"it was not sent the password")
	r.server.Start()
	shown := bmc.FingerprintOf(other.Certificate[0])
	r.run("power on node1", 1, "give it fingerprint: "+shown)
	if refused, _ := r.bmcs[1].Logins(); refused > 0 {
		t.Fatal("it was sent the password")
	}
	r.bmcs[1].SetPassword(bmctest.Password)
	r.server.Edit(st.Files{"bmcs/b1.yaml": bmcFile(r.bmcs[1].URL(), "fingerprint: "+shown)})
	r.run("power on node1", 0)
}
