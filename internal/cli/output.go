package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// printable replaces control characters, so that text from a machine or a file cannot control the terminal.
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

// printBytes prints them unchanged, unless that is to a terminal.
func (a *app) printBytes(data []byte) error {
	if f, ok := a.Stdout.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		data = []byte(printable(string(data)))
	}
	_, err := a.Stdout.Write(data)
	return err
}

// notef prints a line on standard error.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.Stderr, printable(fmt.Sprintf(format, args...)))
}

// show prints a result as JSON under --json, and otherwise calls text.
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

// result returns a call's error, or shows its value if there is none.
func (a *app) result(value any, err error, text func()) error {
	if err != nil {
		return err
	}
	return a.show(value, text)
}

// rowsOf returns a table's headings, which are separated by commas, and a row for each item.
func rowsOf[T any](items []T, headings string, row func(T) []string) [][]string {
	return append([][]string{strings.Split(headings, ",")}, mapped(items, row)...)
}

func (a *app) table(rows [][]string) { fmt.Fprintln(a.Stdout, strings.Join(columns(rows), "\n")) }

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
	_ = w.Flush() // a strings.Builder cannot fail
	for line := range strings.Lines(out.String()) {
		lines = append(lines, printable(strings.TrimRight(line, " \n")))
	}
	return lines
}

// fields prints pairs of a name and a value, and leaves out those whose value is empty.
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

func count(n int, noun string) string { return definitions.Count(n, noun) }

func mapped[T, U any](items []T, f func(T) U) (out []U) {
	for _, item := range items {
		out = append(out, f(item))
	}
	return out
}

func countIf[T any](items []T, test func(T) bool) int {
	return len(items) - len(slices.DeleteFunc(slices.Clone(items), test))
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func isTerminal(stream any) bool {
	f, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(f.Fd()))
}

func (a *app) destructive(c *cobra.Command) *cobra.Command {
	c.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask for confirmation")
	return c
}

// confirm says what is about to happen, and asks unless --yes was given.
func (a *app) confirm(ctx context.Context, consequences string) error {
	a.notef("%s", strings.TrimSpace(consequences))
	if a.yes {
		return nil
	}
	fmt.Fprint(a.Stderr, "Continue? [y/N] ")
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
	if !isTerminal(a.Stdin) || !strings.HasSuffix(answer, "\n") {
		a.notef("") // no echo has ended the line
	}
	if reply := strings.ToLower(strings.TrimSpace(answer)); reply != "y" && reply != "yes" {
		return errors.New("nothing was changed; answer y, or pass --yes")
	}
	return nil
}
