package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// twoOfThree has machines 1 to 3 enrolled at a gate that opens for two.
func twoOfThree(t *testing.T) (*st.Server, []*st.Node) {
	s := st.Start(t, st.Cluster(3).With(st.Files{"bootstraps/cluster.yaml": "{members: 2, command: init}"}))
	var nodes []*st.Node
	for n := 1; n <= 3; n++ {
		nodes = append(nodes, s.Node(st.MAC(n), "127.0.0.1"))
	}
	return s, nodes
}

func bootAll(t *testing.T, nodes ...*st.Node) {
	t.Helper()
	for _, node := range nodes {
		st.Must(t, node.Boot(t.Context()))
	}
}

// confirm reports until the node is confirmed or further, and returns what it is told.
func confirm(t *testing.T, node *st.Node, lines ...string) st.Answer {
	t.Helper()
	for {
		answer, err := node.Report(t.Context(), lines...)
		st.Must(t, err)
		if answer.Stage != "" {
			return answer
		}
	}
}

func wantAction(t *testing.T, node *st.Node, want string, lines ...string) st.Answer {
	t.Helper()
	answer := confirm(t, node, lines...)
	if answer.Action != want {
		t.Fatalf("%s is told to %s, want %s", node.MAC, answer.Action, want)
	}
	return answer
}

func gateOf(s *st.Server, id string) string {
	return s.API("GET", "/bootstraps/"+id+"/status", "").Body
}

// takeBackup returns a function that restores the present records.
func takeBackup(t *testing.T, s *st.Server) (restore func()) {
	file := filepath.Join(t.TempDir(), "backup")
	run(t, 0, "backup "+file+" --state-path "+s.Config.StatePath)
	return func() {
		s.Stop()
		s.Config.StatePath, s.Config.Etcd.Endpoints = filepath.Join(t.TempDir(), "restored"), nil
		run(t, 0, "restore "+file+" --state-path "+s.Config.StatePath)
		s.Start()
	}
}

func TestAfterARestoreAMembersSuccessIsBelieved(t *testing.T) {
	s, nodes := twoOfThree(t)
	bootAll(t, nodes...)
	restore := takeBackup(t, s)
	wantAction(t, nodes[1], "wait")
	nodes[0].Succeeded = wantAction(t, nodes[0], "run").Grant
	restore()
	wantAction(t, nodes[1], "wait")
	wantAction(t, nodes[2], "wait")
	st.Contains(t, gateOf(s, "cluster"), st.MAC(1)+" has not reported since the records were restored")
	if stage := confirm(t, nodes[0]).Stage; stage != "ready" {
		t.Errorf("the machine that ran it is %s", stage)
	}
	st.Contains(t, gateOf(s, "cluster"), `"success":{"mac":"`+st.MAC(1))
}

func TestAfterARestoreARunGoesOn(t *testing.T) {
	s, nodes := twoOfThree(t)
	bootAll(t, nodes...)
	restore := takeBackup(t, s)
	wantAction(t, nodes[1], "wait")
	grant := wantAction(t, nodes[0], "run").Grant
	restore()
	wantAction(t, nodes[0], "watch", "running\t"+grant, "measured\t")
	wantAction(t, nodes[1], "wait")
	wantAction(t, nodes[2], "wait")
}

func TestAfterARestoreReleaseOpensAGateThatADeadMemberShuts(t *testing.T) {
	s, nodes := twoOfThree(t)
	bootAll(t, nodes...)
	takeBackup(t, s)()
	wantAction(t, nodes[1], "wait")
	wantAction(t, nodes[2], "wait")
	run(t, 0, "bootstrap release cluster --yes --state-path "+s.Config.StatePath, "may have run already", st.MAC(1))
	wantAction(t, nodes[2], "run")
}

func TestAMemberThatEnrolledAfterTheBackupShutsTheGate(t *testing.T) {
	s, nodes := twoOfThree(t)
	bootAll(t, nodes[1:]...)
	restore := takeBackup(t, s)
	bootAll(t, nodes[0])
	restore()
	if _, err := nodes[0].Report(t.Context()); err == nil {
		t.Fatal("a key that is not on record was heard")
	}
	wantAction(t, nodes[1], "wait")
	wantAction(t, nodes[2], "wait")
	st.Contains(t, problemOf(t, s, "node1"), "a key that is not on record")
	refusedConfig(t, s.Node(st.MAC(1), "127.0.0.1"), "reprovision")

	// The old system goes on reporting until it is rebooted, and must not undo its reprovision.
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	_, _ = nodes[0].Report(t.Context()) // refused as before
	bootAll(t, s.Node(st.MAC(1), "127.0.0.1"))
}

func TestRecordsThatGoBackUnannouncedAreNoticed(t *testing.T) {
	t.Setenv(st.EtcdVariable, "") // it is a single server's file that is put back
	s, nodes := twoOfThree(t)
	bootAll(t, nodes...)
	s.Stop()
	database := filepath.Join(s.Config.StatePath, "pilotlight.db")
	old := st.Read(t, database)
	s.Start()
	wantAction(t, nodes[1], "wait")
	nodes[0].Succeeded = wantAction(t, nodes[0], "run").Grant
	s.Stop()
	st.Must(t, os.WriteFile(database, []byte(old), 0o600))
	s.Start()
	wantAction(t, nodes[1], "wait")
	wantAction(t, nodes[2], "wait")
	st.Contains(t, s.API("GET", "/events", "").Body, `"kind":"rewound"`)
}

func TestSkipLetsWhatComesAfterGoOn(t *testing.T) {
	s := st.Start(t, st.Cluster(1).With(st.Files{
		"bootstraps/workers.yaml": "{members: 1, command: join, after: [cluster]}", "groups/node2.yaml": st.Group(2, "bootstrap: workers"),
	}))
	member, worker := s.Node(st.MAC(1), "127.0.0.1"), s.Node(st.MAC(2), "127.0.0.1")
	bootAll(t, member, worker)
	wantAction(t, worker, "wait")
	run(t, 0, "bootstrap skip cluster --yes --state-path "+s.Config.StatePath, "node1", "was skipped")
	wantAction(t, worker, "run")
	if stage := wantAction(t, member, "wait").Stage; stage != "ready" {
		t.Errorf("a member of a skipped bootstrap is %s", stage)
	}
	wantReply(t, act(s, "/bootstraps/cluster/reset"), 200)
	wantAction(t, member, "run")
}

func TestARenamedBootstrapKeepsItsRecord(t *testing.T) {
	named := func(id string) st.Files {
		return st.Files{
			"bootstraps/" + id + ".yaml": "{members: 1, command: init}", "bootstraps/workers.yaml": "{members: 1, command: join, after: [" + id + "]}",
			"groups/node1.yaml": st.Group(1, "bootstrap: "+id), "groups/node2.yaml": st.Group(2, "bootstrap: workers"),
		}
	}
	s := st.Start(t, st.Cluster(1).With(named("cluster")))
	member, worker := s.Node(st.MAC(1), "127.0.0.1"), s.Node(st.MAC(2), "127.0.0.1")
	bootAll(t, member, worker)
	st.Must(t, member.StepUntil(t.Context(), "ready"))
	edit(t, s, named("control").With(st.Files{"bootstraps/cluster.yaml": ""}))
	wantAction(t, worker, "run")
	st.Contains(t, gateOf(s, "control"), `"state":"ready"`)
}

func TestResetTakesTheMachinesThatAreMembersNow(t *testing.T) {
	s := st.Start(t, installing(4).With(st.Files{"bootstraps/cluster.yaml": "{members: 1, command: init}"}))
	for n := 1; n <= 3; n++ {
		st.Must(t, bootInstalled(t, s, st.MAC(n)).StepUntil(t.Context(), "ready"))
	}
	install(t, s, st.MAC(4), 1) // and it has not enrolled
	edit(t, s, st.Files{"groups/node2.yaml": installedGroup(st.MAC(2)), "groups/node3.yaml": ""})
	wantReply(t, s.API(http.MethodPost, "/bootstraps/cluster/reset", `{"reprovision": true}`), 200)
	for n, want := range map[int]string{1: "/installer", 2: "from its disk", 3: "from its disk", 4: "/installer"} {
		wantBoot(t, s, st.MAC(n), want)
	}

	// One that comes back has the old cluster's system, and does not make the new one ready.
	edit(t, s, st.Files{"groups/node2.yaml": installedGroup(st.MAC(2), "bootstrap: cluster")})
	st.Contains(t, gateOf(s, "cluster"), `"state":"waiting"`)
	st.Contains(t, problemOf(t, s, "node2"), "an earlier run")
}

func TestAKeyReprovisionsOnlyOnce(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	for _, step := range []struct {
		key     string
		attempt int
	}{{"applied", 2}, {"", 3}, {"applied", 3}} {
		wantReply(t, s.API(http.MethodPost, "/machines/node1/reprovision", fmt.Sprintf(`{"key": %q}`, step.key)), 200, fmt.Sprintf(`"attempt":%d`, step.attempt))
	}
}

func TestTheAPIRefusesAnActionOnAStaleView(t *testing.T) {
	s, nodes := twoOfThree(t)
	seen := func(path string) string {
		var status struct{ Basis json.RawMessage }
		st.Must(t, json.Unmarshal([]byte(s.API("GET", path, "").Body), &status))
		return `{"seen":` + string(status.Basis) + "}"
	}
	post := func(path, body string) st.Reply { return s.API(http.MethodPost, path, body) }
	const gate = "/bootstraps/cluster"

	machine := seen("/machines/node1")
	wantReply(t, post("/machines/node1/approve", `{"address": "127.0.0.1"}`), 200)
	wantReply(t, post("/machines/node1/approve", `{"address": "127.0.0.9"}`), 409, "already approved")
	wantReply(t, post("/machines/node1/approve", strings.Replace(machine, "{", `{"address": "127.0.0.9",`, 1)), 409, "127.0.0.1 has been approved")
	wantReply(t, post("/machines/node2/reprovision", machine), 409, "what you saw was "+st.MAC(1))

	bootAll(t, nodes...)
	wantAction(t, nodes[1], "wait")
	before := seen(gate + "/status")
	nodes[0].Succeeded = wantAction(t, nodes[0], "run").Grant
	wantReply(t, post("/machines/node1/reprovision", machine), 409, "now holds the grant")
	for _, action := range []string{"/release", "/skip", "/reset"} {
		wantReply(t, post(gate+action, before), 409, "now held by "+st.MAC(1))
	}
	before = seen(gate + "/status")
	confirm(t, nodes[0])
	wantReply(t, post(gate+"/reset", before), 409, "has succeeded on "+st.MAC(1))
	wantReply(t, post(gate+"/reset", seen(gate+"/status")), 200)
}

func TestASkipFollowsARename(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	wantReply(t, act(s, "/bootstraps/cluster/skip"), 200)
	edit(t, s, st.Files{"bootstraps/cluster.yaml": "", "bootstraps/control.yaml": "{members: 1, command: init}", "groups/node1.yaml": st.Group(1, "bootstrap: control")})
	node := s.Node(st.MAC(1), "127.0.0.1")
	bootAll(t, node)
	wantAction(t, node, "wait")
}

// The first version's agent says only that it no longer measures its files.
func TestAfterARestoreAnOldAgentThatHasPassedIsBelieved(t *testing.T) {
	s, nodes := twoOfThree(t)
	bootAll(t, nodes...)
	wantReply(t, act(s, "/bootstraps/cluster/reset"), 200)
	wantAction(t, nodes[1], "wait")
	takeBackup(t, s)()
	if stage := confirm(t, nodes[1], "measured\t").Stage; stage != "ready" {
		t.Errorf("it is %s, so it would repair a running cluster's files", stage)
	}
}
