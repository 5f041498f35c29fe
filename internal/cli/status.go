package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) status() *cobra.Command {
	var serverOnly bool
	show := func(ctx context.Context, api *client.Client, _ []string) error {
		status, err := api.Status(ctx)
		var counts wire.Counts
		if err == nil && !serverOnly && status.Unready == "" {
			counts, err = api.Counts(ctx)
		}
		err = a.result(struct {
			wire.Status
			Machines wire.Counts `json:"machines,omitzero"`
		}{status, counts}, err, func() { a.printStatus(status, counts) })
		switch wants := wantsOperator(status, counts); {
		case status.Unready != "":
			return errors.New("the server is not ready")
		case len(status.Errors) > 0:
			return errors.New(staleDirectory)
		case err == nil && !serverOnly && wants != "":
			return errors.New(wants)
		}
		return err
	}
	c := a.remote("status", "Show the data directory's errors, and the machines, bootstraps, rollouts and replicas", show)
	c.Flags().BoolVar(&serverOnly, "server-only", false, "let no machine and no rollout decide the exit status")
	return c
}

// notAsDefined counts the machines that are down, or differ from their definitions.
func notAsDefined(c wire.Counts) string {
	part := func(n int, what string) string { return when(n > 0, fmt.Sprintf("%d %s", n, what)) }
	parts := []string{part(c.Health[lifecycle.Silent], "silent"), part(c.Health[lifecycle.Failing], "failing"),
		part(c.Behind, "behind"), part(c.Outdated, "outdated")}
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), ", ")
}

func wantsOperator(status wire.Status, counts wire.Counts) string {
	for _, r := range status.Rollouts {
		if r.Problem != "" {
			return fmt.Sprintf("the rollout to %s %s", r.Scope, firstLine(r.Problem))
		}
	}
	return when(notAsDefined(counts) != "", "some machines need you ("+notAsDefined(counts)+"); see pilotlight machines")
}

func (a *app) printStatus(status wire.Status, c wire.Counts) {
	machines := fmt.Sprintf("%d of %d ready%s", c.Stages[lifecycle.Ready], c.Total,
		when(notAsDefined(c) != "", "; "+notAsDefined(c)))
	a.fields("version", status.Version, "not ready", status.Unready, "data", status.DataPath,
		"machines", when(c.Total > 0, machines), "moving to", aboutMove(status.Move),
		"errors", status.Errors.Error(), "warnings", status.Warnings.Error())
	a.printf("\n")
	a.printBootstraps(status.Bootstraps)
	if len(status.Rollouts) > 0 {
		a.printf("\n")
		a.printRollouts(status.Rollouts)
	}
	if len(status.Replicas) > 0 {
		a.printf("\n")
		a.printReplicas(status.Replicas)
	}
}

func aboutMove(m *wire.Move) string {
	switch {
	case m == nil:
		return ""
	case len(m.NotTold) == 0:
		return m.URL + ", and every node has been told"
	}
	return fmt.Sprintf("%s, and %s not been told:\n%s", m.URL,
		when(len(m.NotTold) == 1, "this node has")+when(len(m.NotTold) > 1, "these nodes have"),
		strings.Join(m.NotTold, "\n"))
}

const staleDirectory = "the data directory is invalid, so its last valid state is being served"

// noteStaleDirectory warns if the operator's latest edits are not active.
func (a *app) noteStaleDirectory(ctx context.Context, api *client.Client) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if status, err := api.Status(ctx); err == nil && len(status.Errors) > 0 {
		a.notef("warning: %s:\n%v", staleDirectory, status.Errors)
	}
}
