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
	c := a.remote("events [MAC]", "Show what has happened, to all machines or to one", func(ctx context.Context, api *client.Client, args []string) error {
		if len(args) == 1 {
			filter.Machine = args[0]
		}
		events, err := api.Events(ctx, filter, limit)
		if err != nil {
			return err
		}
		if !follow {
			return a.show(events, func() {
				for _, e := range events {
					a.printEvent(e)
				}
			})
		}
		each := func(e lifecycle.Event) error {
			if a.json {
				return json.NewEncoder(a.Stdout).Encode(e)
			}
			a.printEvent(e)
			return nil
		}
		for _, e := range events {
			if filter.After = e.Seq; each(e) != nil {
				break // the stream's first event will say why
			}
		}
		return api.Follow(ctx, filter, each, func(err error) { a.notef("%v; trying again", err) })
	})
	c.Flags().StringVar(&filter.Bootstrap, "bootstrap", "", "only the events of this bootstrap and its members")
	c.Flags().Uint64Var(&filter.After, "after", 0, "only the events after this `seq`")
	c.Flags().IntVar(&limit, "limit", 200, "show this many of the latest; 0 for all")
	c.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing events as they happen; with --json, one to a line")
	return a.takesMachine(c)
}

func (a *app) printEvent(e lifecycle.Event) {
	a.printf("%s  %-17s  %-12s  %s%s\n", e.Time.Local().Format(time.DateTime), cmp.Or(string(e.Machine), e.Bootstrap, "-"),
		e.Kind, indent(e.Message, 4), when(e.Actor != "", " (by "+e.Actor+")"))
}
