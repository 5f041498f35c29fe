package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func (a *app) events() *cobra.Command {
	var filter client.EventFilter
	var limit int
	var follow bool
	showEvents := func(ctx context.Context, api *client.Client, args []string) error {
		if len(args) == 1 {
			filter.Machine = args[0]
		}
		events, err := api.Events(ctx, filter, limit)
		if err != nil || a.json && !follow {
			return a.result(events, err, nil)
		}
		for _, e := range events {
			if err := a.printEvent(e); err != nil {
				return err
			}
			filter.After = e.Seq
		}
		if !follow {
			return nil
		}
		return api.Follow(ctx, filter, a.printEvent, func(err error) { a.notef("%v; trying again", err) })
	}
	c := a.remote("events [MAC]", "Show the history of all machines, or of one", showEvents)
	c.Flags().StringVar(&filter.Bootstrap, "bootstrap", "", "show only the events of this bootstrap and its members")
	c.Flags().Uint64Var(&filter.After, "after", 0, "show only the events after this sequence `number`")
	c.Flags().IntVar(&limit, "limit", 200, "show this many of the latest events; 0 shows all")
	c.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing events as they happen; with --json, one per line")
	return a.takesMachine(c)
}

func (a *app) printEvent(e lifecycle.Event) error {
	if a.json {
		return json.NewEncoder(a.Stdout).Encode(e)
	}
	subject := cmp.Or(string(e.Machine), e.Bootstrap, "-")
	a.printf("%s  %-17s  %-12s  %s%s\n", e.Time.Local().Format(time.DateTime), subject,
		e.Kind, indent(e.Message, 4), when(e.Actor != "", " (by "+e.Actor+")"))
	return nil
}
