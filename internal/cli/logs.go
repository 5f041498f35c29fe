package cli

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/steplog"
)

func (a *app) logs() *cobra.Command {
	var follow bool
	showLog := func(ctx context.Context, api *client.Client, args []string) error {
		log, err := api.Log(ctx, args[0], 0)
		if err != nil || a.json && !follow {
			return a.result(log, err, nil)
		}
		if log.Dropped {
			a.notef("the server has dropped the log of %s to make room; see journalctl on the machine", args[0])
		} else if len(log.Lines) == 0 {
			a.notef("%s has sent no log: it has not enrolled, has not reported since the server started, "+
				"or has the first version's agent", args[0])
		}
		for _, line := range log.Lines {
			if err := a.printLogLine(line); err != nil {
				return err
			}
		}
		if !follow {
			return nil
		}
		return api.FollowLog(ctx, args[0], log, a.printLogLine, func(err error) { a.notef("%v; trying again", err) })
	}
	c := a.remote("logs MACHINE", "Show what a machine's layout, bootstrap, join or rollout has printed", showLog)
	c.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing lines as they come; with --json, one per line")
	return a.takesMachine(c)
}

func (a *app) printLogLine(line steplog.Line) error {
	if a.json {
		return json.NewEncoder(a.Stdout).Encode(line)
	}
	a.printf("%s  %s\n", line.Time.Local().Format(time.TimeOnly), line.Text)
	return nil
}
