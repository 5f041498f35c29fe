package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// completionTimeout keeps an unreachable server from hanging the shell.
const completionTimeout = 2 * time.Second

type lister func(context.Context, *client.Client) ([]string, error)

// suggest returns completions from the server, or none if it cannot be reached.
func (a *app) suggest(c *cobra.Command, list lister) (names []string, _ cobra.ShellCompDirective) {
	_ = a.readEnvironment(c.Flags()) // the command reports an invalid variable when it runs
	if api, err := client.New(a.server); err == nil {
		ctx, cancel := context.WithTimeout(c.Context(), completionTimeout)
		defer cancel()
		names, _ = list(ctx, api)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeFirst(list lister) cobra.CompletionFunc {
	return func(c *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.suggest(c, list)
	}
}

func (a *app) takesMachine(c *cobra.Command) *cobra.Command {
	c.ValidArgsFunction = a.completeFirst(func(ctx context.Context, api *client.Client) ([]string, error) {
		machines, err := api.Machines(ctx, client.MachineFilter{})
		return mapped(machines, func(m lifecycle.MachineStatus) string {
			return cobra.CompletionWithDesc(string(m.MAC), string(m.Stage)+when(m.Group != "", ", "+m.Group))
		}), err
	})
	return c
}

func (a *app) takesKind(c *cobra.Command) *cobra.Command {
	c.ValidArgsFunction = func(c *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return kindNames(), cobra.ShellCompDirectiveNoFileComp
		}
		kind, err := parseKind(args[0])
		if err != nil || len(args) > 1 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.suggest(c, func(ctx context.Context, api *client.Client) ([]string, error) { return ids(ctx, api, kind) })
	}
	return c
}

func ids(ctx context.Context, api *client.Client, kind definitions.Kind) ([]string, error) {
	objects, err := listObjects(ctx, api, kind)
	return mapped(objects, func(o definitions.Object) string { return idOf(kind, o) }), err
}

func takesFolder(c *cobra.Command) *cobra.Command {
	c.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	return c
}

func completeStage(c *cobra.Command, flag string) {
	stages := []string{"expected", "booting", "installed", "enrolled", "confirmed", "bootstrapped", "ready"}
	_ = c.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(stages, cobra.ShellCompDirectiveNoFileComp))
}
