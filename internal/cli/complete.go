package cli

import (
	"context"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
)

// completeWithin keeps an absent server from hanging the shell.
const completeWithin = 2 * time.Second

type lister func(context.Context, *client.Client) ([]string, error)

// ask returns the server's suggestions, or none if it cannot be asked.
func (a *app) ask(c *cobra.Command, list lister) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []string
	_ = a.readEnvironment(c.Flags()) // a bad variable is the command's to report
	if api, err := client.New(a.server); err == nil {
		ctx, cancel := context.WithTimeout(c.Context(), completeWithin)
		defer cancel()
		names, _ = list(ctx, api)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeFirst(list lister) cobra.CompletionFunc {
	return func(c *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.ask(c, list)
	}
}

func (a *app) takesMachine(c *cobra.Command) *cobra.Command {
	c.ValidArgsFunction = a.completeFirst(func(ctx context.Context, api *client.Client) ([]string, error) {
		machines, err := api.Machines(ctx, client.MachineFilter{})
		var names []string
		for _, m := range machines {
			names = append(names, cobra.CompletionWithDesc(string(m.MAC), string(m.Stage)+when(m.Group != "", ", "+m.Group)))
		}
		return names, err
	})
	return c
}

func (a *app) takesKind(c *cobra.Command) *cobra.Command {
	c.ValidArgsFunction = func(c *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return kindNames(), cobra.ShellCompDirectiveNoFileComp
		}
		kind, err := parseKind(args[0])
		if err != nil || len(args) > 1 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.ask(c, func(ctx context.Context, api *client.Client) ([]string, error) { return ids(ctx, api, kind) })
	}
	return c
}

func ids(ctx context.Context, api *client.Client, kind definitions.Kind) ([]string, error) {
	objects, err := listObjects(ctx, api, kind)
	var names []string
	for _, o := range objects {
		names = append(names, idOf(kind, o))
	}
	return names, err
}

func takesFolder(c *cobra.Command) *cobra.Command {
	c.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	return c
}

func completeStage(c *cobra.Command, flag string) {
	stages := []string{"expected", "booting", "installed", "enrolled", "confirmed", "bootstrapped", "ready"}
	_ = c.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(stages, cobra.ShellCompDirectiveNoFileComp)) // fails only for no such flag
}
