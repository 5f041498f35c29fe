//go:build e2e

package server_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestOutputsJoinsAndLogsCrossReplicas(t *testing.T) {
	files := st.WithOutputs()
	a, b, _ := twoReplicas(t, files)
	ctx := t.Context()
	first, second, worker := a.Node(st.MAC(1), "127.0.0.1"), b.Node(st.MAC(2), "127.0.0.1"), b.Node(st.MAC(3), "127.0.0.1")
	first.Outputs = st.Files{"admin": strings.Repeat("a", 1<<20), "token": "the first token"}
	st.Must(t, errors.Join(first.Boot(ctx), second.Boot(ctx), worker.Boot(ctx)))
	read := make(chan string, 1)
	go func() {
		value, _ := b.Client().Output(ctx, "cluster", "token", time.Minute, func(string) {})
		read <- string(value)
	}()

	answer, err := first.Report(ctx, "logged\t7", "line\t7\tit will be the first token")
	if err != nil || answer.Logged != "7" {
		t.Fatalf("%+v: %v", answer, err)
	}
	st.Contains(t, b.API("GET", "/machines/node1/log", "").Body, "it will be the first token")
	st.Must(t, first.StepUntil(ctx, "ready"))
	st.Contains(t, <-read, "the first token")
	st.Contains(t, b.API("GET", "/machines/node1/log", "").Body, "it will be [bundle contents]")

	a.Stop()
	st.Must(t, errors.Join(second.StepUntil(ctx, "ready"), worker.StepUntil(ctx, "ready")))
	st.Contains(t, second.Succeeded, "join-")
	st.Contains(t, worker.Files["/var/lib/pilotlight/manifest"], st.Digest("the first token"))
	if got := b.API("GET", "/bootstraps/cluster/outputs/admin", "").Body; got != first.Outputs["admin"] {
		t.Errorf("the other replica has %d bytes of it", len(got))
	}
	first.MoveTo(b.Endpoints)
	if answer, err := first.Report(ctx, "logged\t7"); err != nil || answer.Logged != "0" {
		t.Errorf("the node is not asked for its log again: %+v: %v", answer, err)
	}
}
