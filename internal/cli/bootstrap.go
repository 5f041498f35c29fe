package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (a *app) bootstrap() *cobra.Command {
	children := []*cobra.Command{a.bootstrapStatus(), a.release(), a.reset()}
	for _, c := range children {
		c.ValidArgsFunction = a.completeFirst(func(ctx context.Context, api *client.Client) ([]string, error) {
			return ids(ctx, api, store.KindBootstrap)
		})
	}
	return parent("bootstrap", "Show a bootstrap's gate, release its grant, or reset it", children...)
}

func (a *app) bootstrapStatus() *cobra.Command {
	return a.remote("status [ID]", "Show what the bootstraps, or one, are waiting for", func(ctx context.Context, api *client.Client, args []string) error {
		if len(args) == 0 {
			status, err := api.Status(ctx)
			if err != nil {
				return err
			}
			return a.show(status.Bootstraps, func() { a.printBootstraps(status.Bootstraps) })
		}
		b, err := api.Bootstrap(ctx, args[0])
		if err != nil {
			return err
		}
		return a.show(b, func() { a.printBootstrap(b) })
	})
}

func (a *app) printBootstraps(all []lifecycle.BootstrapStatus) {
	rows := [][]string{{"BOOTSTRAP", "STATE", "CONFIRMED", "READY", "NOTE"}}
	for _, b := range all {
		rows = append(rows, []string{b.ID, string(b.State), outOf(b.Confirmed, b), outOf(b.Ready, b), when(b.State != lifecycle.GateReady, b.Summary)})
	}
	a.table(rows)
}

func outOf(n int, b lifecycle.BootstrapStatus) string { return fmt.Sprintf("%d/%d", n, b.Required) }

func runner(r lifecycle.Runner) string {
	return when(r.MAC != "", fmt.Sprintf("%s, attempt %d, %s", r.MAC, r.Attempt, ago(r.At)))
}

func (a *app) printBootstrap(b lifecycle.BootstrapStatus) {
	a.printf("Bootstrap %q %s\n\n", b.ID, b.Summary)
	a.fields("state", string(b.State), "runs", string(b.Runs), "confirmed", outOf(b.Confirmed, b), "ready", outOf(b.Ready, b),
		"holder", runner(b.Holder), "succeeded", runner(b.Success))
	rows := [][]string{{"MAC", "GROUP", "STAGE", "NOTE"}}
	for _, m := range b.Members {
		rows = append(rows, []string{string(m.MAC), m.Group, string(m.Stage),
			when(m.Running, "running ") + when(m.Missing != "", "does not count: "+m.Missing)})
	}
	a.printf("\n")
	a.table(rows)
}

func (a *app) release() *cobra.Command {
	return a.destructive(a.remote("release ID", "Take the grant from its holder, so that another member may run", func(ctx context.Context, api *client.Client, args []string) error {
		b, err := api.Bootstrap(ctx, args[0])
		// With no holder there is nothing to ask about, and the server says why.
		if err == nil && b.Holder.MAC != "" {
			err = a.confirm(ctx, fmt.Sprintf("%s holds the grant of bootstrap %q. Releasing it lets another member run the bootstrap.\n"+
				"If the holder is cut off but still working, both will run it: make sure that it is powered off.", b.Holder.MAC, b.ID))
		}
		if err == nil {
			b, err = api.Release(ctx, b.ID)
		}
		if err != nil {
			return err
		}
		return a.show(b, func() { a.printf("The grant is free. Bootstrap %q %s\n", b.ID, b.Summary) })
	}))
}

func (a *app) reset() *cobra.Command {
	var reprovision bool
	c := a.destructive(a.remote("reset ID", "Forget that a bootstrap has run, so that it runs again", func(ctx context.Context, api *client.Client, args []string) error {
		b, err := api.Bootstrap(ctx, args[0])
		if err == nil {
			err = a.confirm(ctx, resetConsequences(b, reprovision))
		}
		if err == nil {
			b, err = api.Reset(ctx, b.ID, reprovision)
		}
		if err != nil {
			return err
		}
		return a.show(b, func() { a.printf("The record is cleared. Bootstrap %q %s\n", b.ID, b.Summary) })
	}))
	c.Flags().BoolVar(&reprovision, "reprovision", false, "also start a new attempt for each member, to build the cluster afresh")
	return c
}

func resetConsequences(b lifecycle.BootstrapStatus, reprovision bool) string {
	lines := []string{fmt.Sprintf("Bootstrap %q %s. Resetting it forgets that, so it WILL RUN AGAIN.", b.ID, b.Summary)}
	if reprovision {
		lines = append(lines, "These members start a new attempt, and an installer will overwrite their disks at their next network boot:")
	} else {
		lines = append(lines, "These members go back to the gate as they are, and their files are put back as the bundles have them:")
	}
	for _, m := range b.Members {
		lines = append(lines, "  - "+m.String())
	}
	return strings.Join(lines, "\n")
}

func (a *app) status() *cobra.Command {
	return a.remote("status", "Show the faults of the data directory, and the bootstraps", func(ctx context.Context, api *client.Client, _ []string) error {
		status, err := api.Status(ctx)
		if err != nil {
			return err
		}
		err = a.show(status, func() {
			a.fields("version", status.Version, "not ready", status.Unready, "data", status.DataPath, "errors", status.Errors.Error(), "warnings", status.Warnings.Error())
			a.printf("\n")
			if a.printBootstraps(status.Bootstraps); len(status.Replicas) > 0 {
				a.printf("\n")
				a.printReplicas(status.Replicas)
			}
		})
		if status.Unready != "" {
			return errors.New("the server is not ready")
		}
		if len(status.Errors) > 0 {
			return errors.New(staleDirectory)
		}
		return err
	})
}

const staleDirectory = "the data directory has faults, so its last good state is being served"

// noteStaleDirectory says so if what the operator last wrote is not in force.
func (a *app) noteStaleDirectory(ctx context.Context, api *client.Client) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if status, err := api.Status(ctx); err == nil && len(status.Errors) > 0 {
		a.notef("warning: %s:\n%v", staleDirectory, status.Errors)
	}
}
