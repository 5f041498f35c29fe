package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func (a *app) bootstrap() *cobra.Command {
	status := a.remote("status [ID]", "Show what each bootstrap is waiting for, or one in detail", a.showBootstraps)
	children := []*cobra.Command{status, a.output(), a.release(), a.skip(), a.reset()}
	for _, c := range children {
		c.ValidArgsFunction = a.completeFirst(func(ctx context.Context, api *client.Client) ([]string, error) {
			return ids(ctx, api, definitions.KindBootstrap)
		})
	}
	return parent("bootstrap", "Show a bootstrap's gate or an output, release its grant, skip it or reset it", children...)
}

func (a *app) output() *cobra.Command {
	var timeout time.Duration
	printOutput := func(ctx context.Context, api *client.Client, args []string) error {
		value, err := api.Output(ctx, args[0], args[1], timeout, func(reason string) { a.notef("%s", reason) })
		if err != nil || a.json {
			return a.result(struct {
				Value []byte `json:"value_base64"`
			}{value}, err, nil)
		}
		return a.printBytes(value)
	}
	c := a.remote("output ID NAME", "Print one of a bootstrap's outputs, which is a secret", printOutput)
	c.Flags().DurationVar(&timeout, "timeout", client.DefaultOutputTimeout,
		"wait this long for it to be made; 0 asks once")
	return c
}

func (a *app) showBootstraps(ctx context.Context, api *client.Client, args []string) error {
	if len(args) == 0 {
		status, err := api.Status(ctx)
		return a.result(status.Bootstraps, err, func() { a.printBootstraps(status.Bootstraps) })
	}
	b, err := api.Bootstrap(ctx, args[0])
	return a.result(b, err, func() { a.printBootstrap(b) })
}

func (a *app) printBootstraps(all []lifecycle.BootstrapStatus) {
	a.table(rowsOf(all, "BOOTSTRAP,STATE,CONFIRMED,READY,NOTE", func(b lifecycle.BootstrapStatus) []string {
		note := when(b.State != lifecycle.GateReady, b.Summary)
		return []string{b.ID, string(b.State), outOf(b.Confirmed, b), outOf(b.Ready, b), note}
	}))
}

// outOf counts against the members that the bootstrap needs, or against those that it has if they are more.
func outOf(n int, b lifecycle.BootstrapStatus) string {
	size := max(b.Required, b.Confirmed, countIf(b.Members, func(m lifecycle.Member) bool { return !m.Left }))
	return when(size > 0, fmt.Sprintf("%d/%d", n, size))
}

func runner(r lifecycle.Runner) string {
	return when(r.MAC != "", fmt.Sprintf("%s, attempt %d, %s", r.MAC, r.Attempt, ago(r.At)))
}

func (a *app) printBootstrap(b lifecycle.BootstrapStatus) {
	a.printf("Bootstrap %q %s\n\n", b.ID, b.Summary)
	a.fields("state", string(b.State), "runs", string(b.Runs), "confirmed", outOf(b.Confirmed, b),
		"ready", outOf(b.Ready, b), "up", when(b.MinReady > 0, fmt.Sprintf("%d, and min_ready is %d", b.Up, b.MinReady)),
		cmp.Or(when(b.Joins, "joining"), "holder"), runner(b.Holder), "succeeded", runner(b.Success))
	a.printf("\n")
	if len(b.Outputs) > 0 {
		a.table(rowsOf(b.Outputs, "OUTPUT,STATE,MAX AGE,MADE", func(o lifecycle.OutputStatus) []string {
			return []string{o.Name, string(o.State), o.MaxAge, when(o.MadeBy != "", ago(o.MadeAt)+" by "+string(o.MadeBy))}
		}))
		a.printf("\n")
	}
	a.table(rowsOf(b.Members, "MAC,GROUP,STAGE,HEALTH,NOTE", func(m lifecycle.Member) []string {
		return []string{string(m.MAC), m.Group, string(m.Stage), string(m.Health),
			when(m.Running, "running ") + when(m.Missing != "", "does not count: "+m.Missing)}
	}))
}
