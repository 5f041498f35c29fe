package cli_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestCheckRefusesOutputsThatCannotWork(t *testing.T) {
	bootstrap := func(fields string) st.Files {
		return st.Files{"bootstraps/cluster.yaml": "members: 2\ncommand: x\n" + fields}
	}
	file := func(fields string) st.Files {
		return st.Files{"bundles/join.yaml": "files:\n- {path: /etc/join, " + fields + "}"}
	}
	const token = "outputs:\n  token: {path: /t}\n"
	workers := st.Files{"groups/node3.yaml": st.Group(3, "bundles: [join]\nbootstrap: workers"),
		"bootstraps/workers.yaml": "{members: 1, command: x, outputs: {key: {path: /k}}}"}
	for want, files := range map[string]st.Files{
		`bundles/join.yaml:2: files[0].output: bootstrap "cluster" has no output "tokn"…"token"?`: file("output: cluster/tokn"),
		`there is no bootstrap "clustr"…"cluster"?`:                                               file("output: clustr/token"),
		`files[0].output: is not an output; write BOOTSTRAP/NAME`:                                 file("output: token"),
		"has both an output and other contents":                                                   file("output: cluster/token, content: x"),
		"groups/node2.yaml…makes a cycle…$PILOTLIGHT_OUTPUTS/token":                               {"groups/node2.yaml": st.Group(2, "bundles: [join]\nbootstrap: cluster")},
		"workers needs the output token of cluster after workers":                                 workers.With(bootstrap("after: [workers]\n" + token)),
		"workers needs the output token of cluster needs the output key of workers": workers.With(st.Files{
			"bundles/key.yaml": "files: [{path: /k, output: workers/key}]", "groups/node1.yaml": st.Group(1, "bundles: [key]\nbootstrap: cluster"),
		}),
		"cluster.yaml:4: outputs.token: has no source":        bootstrap("outputs:\n  token: {}"),
		"outputs.token.command: cannot go with path":          bootstrap("outputs:\n  token: {path: /t, command: t}"),
		`outputs.token.path: "t" is relative`:                 bootstrap("outputs:\n  token: {path: t}"),
		"outputs.token.path…is reserved":                      bootstrap("outputs:\n  token: {path: /var/lib/pilotlight/state/credential}"),
		`outputs.token.max_age: "1d" is not a length of time`: bootstrap("outputs:\n  token: {path: /t, max_age: 1d}"),
		`outputs.token.max_age: "9s"…at least 10s`:            bootstrap("outputs:\n  token: {path: /t, max_age: 9s}"),
		`outputs.token.maxage…did you mean "max_age"`:         bootstrap("outputs:\n  token: {path: /t, maxage: 1h}"),
		`"../a" cannot name an output`:                        bootstrap(token + "  ../a: {path: /t}"),
		"has 17, and the limit is 16":                         bootstrap(token + "  " + strings.Join(strings.Split("abcdefghijklmnop", ""), ": {path: /t}\n  ") + ": {path: /t}"),
		"outputs: cannot go with runs: each":                  bootstrap("runs: each\n" + token),
		"join: cannot go with runs: each":                     bootstrap("runs: each\njoin: x\n"),
		"min_ready: must be from 1 to members":                bootstrap("min_ready: 3\n" + token),
	} {
		t.Run(want, func(t *testing.T) {
			at(t, nil).run("check "+folder(t, st.WithOutputs().With(files)), 1, strings.Split(want, "…")...)
		})
	}
	open := st.Files{"groups/node3.yaml": st.Group(3, "bundles: [join]\nrelease: always")}
	at(t, nil).run("check "+folder(t, st.WithOutputs().With(open)), 0, "anyone who can reach the server can have the outputs")
}

func TestTheAPIRefusesAGroupThatClosesACycle(t *testing.T) {
	s := st.Start(t, nil)
	at(t, s).run("apply "+folder(t, st.WithOutputs()), 0)
	reply := s.API("PUT", "/groups/node4", `{"selector": {"mac": "`+st.MAC(4)+`"}, "profile": "node", "metadata": {"hostname": "a"},
		"bundles": ["join"], "bootstrap": "cluster"}`)
	st.Contains(t, reply.Body, "makes a cycle")
	st.Contains(t, s.API("PUT", "/bootstraps/cluster", `{"members": 1, "command": "x"}`).Body, `has no output \"token\"`)
}

func TestAnOutputHasOneWayOut(t *testing.T) {
	s := st.Start(t, st.WithOutputs())
	term, ctx := at(t, s), t.Context()
	first, second, worker := s.Node(st.MAC(1), "127.0.0.1"), s.Node(st.MAC(2), "127.0.0.1"), s.Node(st.MAC(3), "127.0.0.1")
	admin, token := "\x00\xff\x1b[2J https://root:hunter2@example.com/\n", strings.Repeat("t", 1<<20)
	st.Must(t, errors.Join(first.Boot(ctx), second.Boot(ctx), worker.Boot(ctx)))
	term.run("bootstrap output cluster admin --timeout 0", 1, "has not succeeded yet")
	term.run("bootstrap output cluster nothing", 1, "it has admin, token")
	st.Contains(t, term.machine("node3").Waiting, `it waits for the output "token" of bootstrap "cluster"`)

	first.Outputs = st.Files{"admin": admin, "token": token + "t"}
	st.Contains(t, first.StepUntil(ctx, "ready").Error(), "status 413")
	term.run("bootstrap output cluster admin --timeout 0", 1, "has not yet given all its outputs")
	first.Outputs["token"] = token
	st.Must(t, first.StepUntil(ctx, "ready"))
	s.Stop()
	s.Start()
	for name, want := range first.Outputs {
		if got := term.run("bootstrap output cluster "+name, 0); got != want {
			t.Errorf("%s is %.50q", name, got)
		}
	}
	term.run("bootstrap output cluster admin --json", 0, base64.StdEncoding.EncodeToString([]byte(admin)))
	term.run("events --bootstrap cluster", 0, `its output "admin" was read (by admin)`)
	term.run("bootstrap status cluster", 0, "token   stored  12h")

	expectFetch := func(n *st.Node, value string, status int) {
		t.Helper()
		n.MoveTo(s.Endpoints)
		if reply, err := n.Call(ctx, http.MethodGet, "/node/v1/blobs/"+st.Digest(value), ""); err != nil || reply.Status != status {
			t.Errorf("%s gets %d for %.20q: %v", n.MAC, reply.Status, value, err)
		}
	}
	expectFetch(worker, token, 200)
	expectFetch(worker, admin, 404)
	expectFetch(second, admin, 404)
	st.Must(t, second.StepUntil(ctx, "confirmed"))
	expectFetch(second, admin, 200)
	st.Must(t, errors.Join(second.StepUntil(ctx, "ready"), worker.StepUntil(ctx, "ready")))
	expectFetch(second, admin, 404)
	expectFetch(worker, token, 404)

	reader := strings.TrimSpace(term.run("token create reader --read-only", 0))
	term.run("bootstrap output cluster admin --token "+reader+" --url "+s.APIURL, 1, "is read-only")
	var session struct{ Secret string }
	st.Must(t, json.Unmarshal([]byte(s.API("POST", "/sessions", "").Body), &session))
	st.Contains(t, s.API("GET", "/bootstraps/cluster/outputs/admin", "", "Authorization", "Bearer "+session.Secret).Body, "a session may not")
	shown := s.Log()
	for _, command := range []string{"events", "machines", "status", "explain node3", "get bundles", "get bootstraps"} {
		shown += term.run(command+" --json", 0)
	}
	shown += s.API("GET", "/machines/node3/files", "").Body
	for _, secret := range []string{"hunter2", "tttttttt", st.Digest(token)[:12], st.Digest(admin)[:12]} {
		if strings.Contains(shown, secret) {
			t.Errorf("%q is shown", secret)
		}
	}

	backup, state := t.TempDir()+"/backup.tar.gz", t.TempDir()+"/state"
	term.run("backup "+backup, 0)
	term.typed = "y\n"
	term.run("bootstrap reset cluster", 0, "Its outputs are deleted")
	term.run("bootstrap output cluster admin --timeout 0", 1, "has not succeeded yet")
	s.Stop()
	term.run("restore "+backup+" --state-path "+state, 0)
	s.Config.StatePath = state
	s.Start()
	if got := at(t, s).run("bootstrap output cluster admin", 0); got != admin {
		t.Errorf("after a restore it is %q", got)
	}
}
