//go:build limits

package limits

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func first(t *testing.T, s *st.Server) lifecycle.MachineStatus {
	m, err := s.Client().Machine(t.Context(), st.MAC(1))
	st.Must(t, err)
	return m
}

func TestLimitsOfRecords(t *testing.T) {
	measured(t, "machines that no group names", func(t *testing.T) {
		s := st.Start(t, st.Cluster(0).With(st.Files{"bootstraps/cluster.yaml": "{members: 1, command: a}",
			"groups/all.yaml": "{profile: node, release: always, metadata: {hostname: a}}"}))
		enrol := func(node *st.Node, n int) error {
			node.Credential = "Bearer " + st.MAC(n) + "/" + padded("", 40)
			return node.Enrol(t.Context())
		}
		var all errgroup.Group
		for worker := range 50 {
			all.Go(func() (err error) {
				for n, node := worker, s.Node("", "127.0.0.1"); n < 50_000 && err == nil; n += 50 {
					err = enrol(node, n)
				}
				return err
			})
		}
		st.Must(t, all.Wait())
		st.Contains(t, fmt.Sprint(enrol(s.Node("", "127.0.0.1"), 50_000)), "limit of 50000")
	})
	measured(t, "a rollout's contents", func(t *testing.T) {
		s := st.Start(t, st.Kept(1, ""))
		s.BringUp(1)
		for _, c := range []struct{ files, status int }{{513, http.StatusConflict}, {512, http.StatusOK}} {
			files := st.Files{"bundles/pki.yaml": fmt.Sprintf("files: [{path: /a, source: s%d}]", c.files)}
			for i := range c.files {
				files[fmt.Sprintf("bundles/s%d/%d", c.files, i)] = padded(fmt.Sprint(i, " "), 256*kib)
			}
			s.Edit(files)
			if reply := s.API(http.MethodPost, "/rollouts", `{"bootstrap": "cluster"}`); reply.Status != c.status {
				t.Errorf("with %d files: %.300v", c.files, reply)
			}
		}
		s.Edit(nil)
		st.Contains(t, s.API(http.MethodGet, "/rollouts", "").Body, `"state":"running"`)
	})
	measured(t, "sessions", func(t *testing.T) {
		s, sessions := st.Start(t, nil), make([]wire.Session, 101)
		for i := range sessions {
			st.Must(t, json.Unmarshal([]byte(s.API(http.MethodPost, "/sessions", "").Body), &sessions[i]))
			if valid := s.API(http.MethodGet, "/status", "", "Authorization", "Bearer "+sessions[0].Secret).Status == http.StatusOK; valid != (i < 100) {
				t.Errorf("with %d sessions, the first is valid: %t", i+1, valid)
			}
		}
	})
	measured(t, "reprovision keys", func(t *testing.T) {
		s := st.Start(t, st.Cluster(1))
		api := s.Client()
		attempt := func(key int) int {
			m, err := api.Reprovision(t.Context(), st.MAC(1), wire.Reprovision{Key: fmt.Sprint(key)})
			st.Must(t, err)
			return m.Attempt
		}
		for key := range 1002 { // the present attempt's is not among the thousand
			attempt(key)
		}
		if under, over := attempt(1), attempt(0); under != 1003 || over != 1004 {
			t.Errorf("the attempts are %d and %d", under, over)
		}
	})
	measured(t, "redacted revisions", func(t *testing.T) {
		s := st.Start(t, st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "bundles: [own]"), "bundles/own.yaml": "script: a"}))
		node := s.Node(st.MAC(1), "127.0.0.1")
		st.Must(t, node.Boot(t.Context()))
		for given := 2; given <= 65; given++ {
			before := first(t, s).Revision
			st.Write(t, s.Config.DataPath, st.Files{"bundles/own.yaml": fmt.Sprint("script: a", given)})
			st.Eventually(t, "the edit", func() bool { return first(t, s).Revision != before })
			_, err := node.Report(t.Context(), "failure\tit failed", "log\t"+base64.StdEncoding.EncodeToString([]byte("a log")))
			st.Must(t, err)
			if problem := first(t, s).Problem; strings.Contains(problem, "withheld") != (given > 64) {
				t.Fatalf("with %d revisions the problem is %s", given, problem)
			}
		}
	})
	for _, over := range []int{0, 1} {
		measured(t, fmt.Sprint("lists, ", over, " over"), func(t *testing.T) { checkLists(t, over) })
	}
}

// checkLists fills each list of a status to its limit, and by over more.
func checkLists(t *testing.T, over int) {
	s := st.New(t, st.Cluster(1).With(st.Files{"bundles/pki.yaml": "files:\n" + repeated(50+over, "- {path: /%d, content: a}\n")}))
	s.Config.RPCHold = time.Hour
	s.Start()
	for i := range 8 + over {
		s.Get(fmt.Sprintf("/no/such/%d?mac=%s", i, st.MAC(1)))
	}
	s.API(http.MethodPut, "/groups/rest", `{"profile": "node", "release": "always", "metadata": {"hostname": "a"}}`) // a write after them
	refused := len(first(t, s).Refused)
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	log := base64.StdEncoding.EncodeToString([]byte(padded("", 4000+over)))
	_, err := node.Call(t.Context(), http.MethodPost, "/node/v1/report", "measured\tyes\nfailure\ta\nlog\t"+log)
	st.Must(t, err)
	for i := range 100 + over {
		s.API(http.MethodPut, fmt.Sprint("/groups/g", i), fmt.Sprintf(`{"profile": "node", "metadata": {"hostname": "a"}, "selector": {"mac": %q}}`, st.MAC(2+i)))
		s.API(http.MethodDelete, fmt.Sprint("/groups/g", i), "")
	}
	m, status := first(t, s), s.API(http.MethodGet, "/status", "").Body
	got := fmt.Sprint(refused, len(m.Differences), m.Differing, strings.Count(m.Problem, "x"), strings.Count(status, "unhold"), strings.Count(status, "1 more holds"))
	if want := fmt.Sprint(8, 50, 50+over, 4000, 100, over); got != want {
		t.Errorf("refusals, differences, differing, log, holds and notes of more are %s, want %s", got, want)
	}
}
