package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// printable keeps text from a machine or a file from steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return '?'
	}, s)
}

func (a *app) printf(format string, args ...any) {
	fmt.Fprint(a.Stdout, printable(fmt.Sprintf(format, args...)))
}

// notef prints what is not the command's result.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.Stderr, printable(fmt.Sprintf(format, args...)))
}

// show prints a result: as JSON if that was asked for, or else through text.
func (a *app) show(result any, text func()) error {
	if !a.json {
		text()
		return nil
	}
	encoder := json.NewEncoder(a.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

func (a *app) table(rows [][]string) {
	for _, line := range columns(rows) {
		fmt.Fprintln(a.Stdout, line)
	}
}

// columns returns a printable line for each row, with "-" for an empty cell that is not the last.
func columns(rows [][]string) (lines []string) {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row[:len(row)-1] {
			fmt.Fprint(w, cmp.Or(strings.Join(strings.Fields(cell), " "), "-"), "\t")
		}
		fmt.Fprintln(w, firstLine(row[len(row)-1]))
	}
	_ = w.Flush() // into memory
	for line := range strings.Lines(out.String()) {
		lines = append(lines, printable(strings.TrimRight(line, " \n")))
	}
	return lines
}

// fields prints names and values in turn, leaving out the empty ones.
func (a *app) fields(pairs ...string) {
	const width = 13
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			a.printf("%-*s%s\n", width, pairs[i]+":", indent(pairs[i+1], width))
		}
	}
}

// indent moves every line but the first to the right.
func indent(text string, by int) string {
	return strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", by))
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

func ago(t time.Time) string {
	switch age := max(0, time.Since(t)); {
	case t.IsZero():
		return ""
	case age < 2*time.Minute:
		return fmt.Sprintf("%ds ago", int(age.Seconds()))
	case age < 2*time.Hour:
		return fmt.Sprintf("%dm ago", int(age.Minutes()))
	case age < 48*time.Hour:
		return fmt.Sprintf("%dh ago", int(age.Hours()))
	default:
		return fmt.Sprintf("%dd ago", int(age.Hours()/24))
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (a *app) destructive(c *cobra.Command) *cobra.Command {
	c.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask first")
	return c
}

// confirm says what is about to happen, and asks unless --yes was given.
func (a *app) confirm(ctx context.Context, consequences string) error {
	a.notef("%s", consequences)
	if a.yes {
		return nil
	}
	fmt.Fprint(a.Stderr, "Go on? [y/N] ")
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.Stdin).ReadString('\n') // no answer is a no
		answered <- line
	}()
	var answer string
	select {
	case answer = <-answered:
	case <-ctx.Done():
	}
	if f, ok := a.Stdin.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) || !strings.HasSuffix(answer, "\n") {
		a.notef("") // no echo has ended the line
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed; answer y, or pass --yes")
	}
	return nil
}
