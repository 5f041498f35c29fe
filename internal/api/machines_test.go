package api_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// startWait returns once the wait has fixed its attempt.
func startWait(t *testing.T, s *st.Server, w client.Wait) <-chan error {
	began, ended := make(chan struct{}, 100), make(chan error, 1)
	w.Timeout, w.Progress = time.Minute, func(lifecycle.MachineStatus) { began <- struct{}{} }
	api := s.Client()
	go func() {
		_, err := api.Wait(t.Context(), w)
		ended <- err
	}()
	<-began
	return ended
}

func bringUp(t *testing.T, s *st.Server, n int) {
	t.Helper()
	node := s.Node(st.MAC(n), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Must(t, node.StepUntil(t.Context(), "ready"))
}

func TestWaitSurvivesARestart(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	away := make(chan error, 100)
	ended := startWait(t, s, client.Wait{Machine: "node1", For: lifecycle.Ready, OnOutage: func(err error) { away <- err }})
	s.Stop()
	<-away
	s.Start()
	bringUp(t, s, 1)
	st.Must(t, <-ended)
}

func TestWaitBelongsToOneAttempt(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	ended := startWait(t, s, client.Wait{Machine: "node1", For: lifecycle.Ready})
	for range 2 {
		want(t, s.API("POST", "/machines/node1/reprovision", `{"key":"k"}`), 200, `"attempt":2`)
	}
	st.Contains(t, fmt.Sprint(<-ended), "attempt 1", "reprovisioned")
	bringUp(t, s, 1)
	want(t, s.API("GET", "/machines/node1/wait", ""), 200, `"reached":true`)
	want(t, s.API("GET", "/machines/node1/wait?attempt=1", ""), 200, `"reached":false`, `"superseded":true`)
	want(t, s.API("GET", "/machines/node1/wait?attempt=3&hold=0", ""), 200, `"reached":false`)
	want(t, s.API("POST", "/machines/node1/reprovision", ""), 200, `"attempt":3`, `"stage":"expected"`)
}

func TestMachinesAreNamedByAddressOrGroup(t *testing.T) {
	s := st.Start(t, st.Cluster(2).With(st.Files{
		"groups/any.yaml": "selector: {os: x}\nprofile: node\nrelease: always\nmetadata: {hostname: a}", "groups/525400000001.yaml": st.Group(5, ""),
	}))
	for _, name := range []string{"node1", st.MAC(1), "01-52-54-00-00-00-01"} {
		want(t, s.API("GET", "/machines/"+name, ""), 200, `"group":"node1"`)
	}
	want(t, s.API("GET", "/machines/nobody", ""), 404, "neither")
	want(t, s.API("GET", "/machines/"+st.MAC(9), ""), 404, "never been seen")
	want(t, s.API("POST", "/machines/"+st.MAC(9)+"/reprovision", ""), 409)
	want(t, s.API("POST", "/machines/any/reprovision", ""), 422, "a single machine")
	want(t, s.API("POST", "/machines/525400000001/reprovision", ""), 422, "both")
	want(t, s.API("POST", "/machines/node1/approve", `{"address":"x"}`), 422, "address")
	want(t, s.API("GET", "/machines/node1/wait?for=done", ""), 422, "for: ")
	want(t, s.API("GET", "/machines?stag=ready", ""), 422, "stag")
	want(t, s.API("GET", "/bootstraps/none/status", ""), 404)
	want(t, s.API("POST", "/bootstraps/cluster/release", ""), 409, "no machine holds")
	members, err := s.Client().Machines(t.Context(), client.MachineFilter{Bootstrap: "cluster", Stage: "expected"})
	if err != nil || len(members) != 2 {
		t.Errorf("%+v, %v", members, err)
	}
}

func TestEventsArePagedAndTheStreamResumes(t *testing.T) {
	s := st.Start(t, nil)
	write := func(from, to int) {
		for i := from; i <= to; i++ {
			want(t, s.API("PUT", fmt.Sprint("/profiles/p", i), "{}"), 201)
		}
	}
	write(1, 5)
	seqs := func(query string) string {
		page := decode[wire.EventPage](t, want(t, s.API("GET", "/events?"+query, ""), 200))
		var got []uint64
		for _, e := range page.Items {
			got = append(got, e.Seq)
		}
		return fmt.Sprint(got, page.Next, page.More)
	}
	got := []string{seqs("limit=2"), seqs("limit=3&after=2"), seqs("after=5"), seqs("limit=2&latest=true")}
	if !slices.Equal(got, []string{"[1 2] 2 true", "[3 4 5] 5 false", "[] 5 false", "[4 5] 5 true"}) {
		t.Error(got)
	}

	token, err := s.Client().CreateToken(t.Context(), "follower", true) // event 6
	st.Must(t, err)
	follower, err := client.New(client.Config{URL: s.APIURL, Token: token.Secret})
	st.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	seen, ended := make(chan uint64, 100), make(chan error, 1)
	go func() {
		ended <- follower.Follow(ctx, client.EventFilter{After: 3}, func(e lifecycle.Event) error {
			seen <- e.Seq
			return nil
		}, func(error) {})
		close(seen)
	}()
	expect := func(from, to uint64) {
		for seq := from; seq <= to; seq++ {
			if got := <-seen; got != seq {
				t.Fatalf("got event %d, not %d", got, seq)
			}
		}
	}
	write(7, 7)
	expect(4, 7)
	s.Stop()
	s.Start()
	write(8, 9)
	expect(8, 9)
	st.Must(t, s.Client().RevokeToken(t.Context(), "follower"))
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("with its token revoked, the stream ended in: %v", err)
	}
	want(t, s.API("GET", "/events/stream", "", "Last-Event-ID", "x"), 422, "Last-Event-ID")
}
