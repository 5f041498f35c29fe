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

// shownRivals keeps a data centre's groups from scrolling the answer away.
const shownRivals = 20

// askDirectory puts a question, given as MAC and labels, to a data directory.
func askDirectory(renderer *ignition.Renderer, dir string, args []string) (explain.Question, error) {
	snapshot, faults := catalog.Check(dir, "", renderer)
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
	c := command("render DIR MAC [LABEL=VALUE...]", "Show what a machine would be served", func(_ context.Context, args []string) error {
		renderer := ignition.NewRenderer()
		question, err := askDirectory(renderer, args[0], args[1:])
		if err != nil {
			return err
		}
		p := question.Preview(renderer, contents)
		if p.Group == "" {
			return fmt.Errorf("no group matches %s; add any other labels that the machine sends, like os=installed", question.Labels())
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
	})
	c.Long = "Show what a machine would be served, with Ignition's data: URLs decoded. --json leaves them encoded.\n" +
		"The sealed config is shown with the files that it fetches in place.\n" +
		"A group's id may stand for the MAC. The server's address, its authority and the machine's ticket are stand-ins."
	c.Flags().BoolVar(&contents, "show-contents", false, "show the contents of bundles, which may be secret")
	return takesFolder(a.printsData(c))
}

func (a *app) explain() *cobra.Command {
	var dir string
	var all bool
	ask := func(ctx context.Context, args []string) (wire.Explanation, error) {
		if dir != "" {
			renderer := ignition.NewRenderer()
			question, err := askDirectory(renderer, dir, args)
			if err != nil {
				return wire.Explanation{}, err
			}
			return question.Explain(renderer), nil
		}
		for _, label := range args[1:] {
			if !strings.Contains(label, "=") {
				return wire.Explanation{}, usagef("%q is not a label; write it like os=installed. To ask a directory, give it as --dir", label)
			}
		}
		api, err := client.New(a.server)
		if err != nil {
			return wire.Explanation{}, err
		}
		return api.Explain(ctx, args[0], args[1:])
	}
	c := command("explain MAC [LABEL=VALUE...]", "Say which group a machine gets, why the others lost, and what it would be served", func(ctx context.Context, args []string) error {
		e, err := ask(ctx, args)
		if err != nil {
			return err
		}
		return a.show(e, func() { a.printExplanation(e, all) })
	})
	c.Flags().StringVar(&dir, "dir", "", "ask the data directory in this `folder`, and no server")
	c.Flags().BoolVar(&all, "all", false, fmt.Sprintf("list every group that lost, not the closest %d", shownRivals))
	return a.takesMachine(a.talksToServer(c))
}

func (a *app) printExplanation(e wire.Explanation, all bool) {
	winner := fmt.Sprintf("%s, which selects {%s}", e.Group, e.Selector)
	if e.Group == "" {
		winner = "none" + when(e.Problems == nil, " matches; add any other labels that the machine sends, like os=installed")
	}
	a.fields("labels", e.Labels.String(), "group", winner)
	a.printPlan(e.Preview)
	a.fields("problem", strings.Join(e.Problems, "\n"), "note", strings.Join(e.Notes, "\n"))
	rivals := e.Rivals
	if !all {
		rivals = rivals[:min(len(rivals), shownRivals)]
	}
	if rows := [][]string{{"RIVAL", "WHY IT LOST"}}; len(rivals) > 0 {
		for _, rival := range rivals {
			rows = append(rows, []string{rival.Group, rival.Reason})
		}
		a.printf("\n")
		a.table(rows)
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
	a.fields("profile", p.Profile, "bootstrap", p.Bootstrap, "release", string(p.Release), "revision", p.Revision)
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
	section("/ignition", legible(p.Ignition))
	section("the sealed config", legible(p.Sealed))
	section("/generic", p.Generic)
	section("/cloud", p.Cloud)
}
