package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/explain"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// shownRivals keeps a long list of groups from scrolling the answer off the screen.
const shownRivals = 20

const addLabels = "add any other labels that the machine sends, like os=installed"

// askDirectory loads a data directory, and looks up the machine that args give as a MAC and labels.
func (a *app) askDirectory(ctx context.Context, renderer *ignition.Renderer, dir string, args []string) (
	explain.Question, error,
) {
	snapshot, faults := catalog.Check(ctx, a.dataDir(dir), "", renderer)
	if err := faults.Err(); err != nil {
		return explain.Question{}, fmt.Errorf("%s cannot be served:\n%w", dir, err)
	}
	question, err := explain.Ask(snapshot, args[0], args[1:])
	if err != nil {
		return question, usage{err}
	}
	return question, nil
}

func (a *app) render() *cobra.Command {
	var contents bool
	render := func(ctx context.Context, args []string) error {
		renderer := ignition.NewRenderer()
		question, err := a.askDirectory(ctx, renderer, args[0], args[1:])
		if err != nil {
			return err
		}
		p := question.Preview(renderer, contents)
		if p.Group == "" {
			return fmt.Errorf("no group matches %s; %s", question.Labels(), addLabels)
		}
		err = a.show(p, func() {
			a.fields("machine", string(p.MAC), "group", p.Group)
			a.printPlan(p)
			a.printServed(p)
		})
		if p.Problems != nil {
			return errors.New(strings.Join(p.Problems, "\n"))
		}
		return err
	}
	c := command("render DIR MAC [LABEL=VALUE...]", "Show what a machine would be served", render)
	c.Long = c.Short + `, with Ignition's data: URLs decoded. --json leaves them encoded.
The sealed config is shown with the files that it fetches inlined. MAC may also be a group's id.
The server's address, its CA certificate and the machine's ticket are placeholders.`
	c.Flags().BoolVar(&contents, "show-contents", false, "show the contents of bundles, which may be secret")
	return takesFolder(a.decrypts(a.printsData(c)))
}

func (a *app) explain() *cobra.Command {
	var dir string
	var all bool
	run := func(ctx context.Context, args []string) error {
		e, err := a.explainMachine(ctx, dir, args)
		return a.result(e, err, func() { a.printExplanation(e, all) })
	}
	c := command("explain MAC [LABEL=VALUE...]", "Show which group a machine gets and why, and what it is served", run)
	c.Flags().StringVar(&dir, "dir", "", "read the data directory in this `folder` instead of asking a server")
	c.Flags().BoolVar(&all, "all", false, fmt.Sprintf("list every group that lost, not only the closest %d", shownRivals))
	return a.takesMachine(a.decrypts(a.talksToServer(c)))
}

func (a *app) explainMachine(ctx context.Context, dir string, args []string) (none wire.Explanation, _ error) {
	if dir != "" {
		renderer := ignition.NewRenderer()
		question, err := a.askDirectory(ctx, renderer, dir, args)
		if err != nil {
			return none, err
		}
		return question.Explain(renderer, explain.Choice{}), nil
	}
	for _, label := range args[1:] {
		if !strings.Contains(label, "=") {
			return none, usagef("%q is not a label; write it like os=installed. For a data directory, use --dir", label)
		}
	}
	api, err := client.New(a.server)
	if err != nil {
		return none, err
	}
	return api.Explain(ctx, args[0], args[1:])
}

func (a *app) printExplanation(e wire.Explanation, all bool) {
	winner := fmt.Sprintf("%s, which selects {%s}", e.Group, e.Selector)
	if e.Group == "" {
		winner = "none" + when(e.Problems == nil, " matches; "+addLabels)
	}
	a.fields("labels", e.Labels.String(), "group", winner)
	a.printPlan(e.Preview)
	a.fields("problem", strings.Join(e.Problems, "\n"), "note", strings.Join(e.Notes, "\n"))
	rivals := e.Rivals
	if !all {
		rivals = rivals[:min(len(rivals), shownRivals)]
	}
	if len(rivals) > 0 {
		a.printf("\n")
		a.table(rowsOf(rivals, "OTHER GROUP,WHY IT LOST", func(r wire.Rival) []string {
			return []string{r.Group, r.Reason}
		}))
	}
	if rest := len(e.Rivals) - len(rivals); rest > 0 {
		a.printf("and %d more, which --all lists\n", rest)
	}
	if e.Suggestion != "" {
		a.printf("\n%s", e.Suggestion)
	}
	a.printServed(e.Preview)
}

func (a *app) printPlan(p wire.Preview) {
	a.fields("from", p.Source, "profile", p.Profile, "disk", p.Disk, "bootstrap", p.Bootstrap,
		"release", string(p.Release), "revision", p.Revision)
}

func (a *app) printServed(p wire.Preview) {
	section := func(title, text string) {
		if text != "" {
			a.printf("\n==> %s\n%s\n", title, strings.TrimSuffix(text, "\n"))
		}
	}
	section("/ipxe", p.Script)
	section("GRUB, under Secure Boot", p.GRUB)
	section("files on disk (kind, mode, owner, group, label, digest, path)", p.Files)
	section("/installer.ign", legible(p.Installer))
	section("/ignition", legible(p.Ignition))
	section("the sealed config", legible(p.Sealed))
	section("/generic", p.Generic)
	section("/cloud", p.Cloud)
}
