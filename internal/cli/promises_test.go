package cli

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-boot/pilotlight/internal/testing/promises"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestEachCommandAndFlagIsPromisedAndInTheManual(t *testing.T) {
	manual := st.Read(t, promises.Root("docs/commands.md"))
	var facts []string
	var walk func(*cobra.Command)
	walk = func(c *cobra.Command) {
		name := strings.TrimPrefix(c.CommandPath(), "pilotlight ")
		facts = append(facts, name+strings.TrimPrefix(c.Use, c.Name()))
		if !c.HasSubCommands() && !strings.Contains(manual, "`"+name) && !strings.Contains(manual, "## "+name) {
			t.Errorf("docs/commands.md lacks %s", name)
		}
		c.Flags().VisitAll(func(f *pflag.Flag) {
			facts = append(facts, fmt.Sprintf("%s --%s %s %q", name, f.Name, f.Value.Type(), f.DefValue))
			if f.Shorthand != "" {
				facts = append(facts, fmt.Sprintf("%s -%s is --%s", name, f.Shorthand, f.Name))
			}
			if !regexp.MustCompile("--" + f.Name + "[^a-z-]").MatchString(manual) {
				t.Errorf("docs/commands.md lacks --%s, of %s", f.Name, name)
			}
		})
		for _, child := range c.Commands() {
			walk(child)
		}
	}
	for _, c := range (&app{Process: Process{Args: []string{"pilotlight"}}}).root().Commands() {
		walk(c)
	}
	promises.Keep(t, "commands", facts)
}

// The commands in code blocks are not checked here: TestTheManualsCommandsRun runs them.
func TestTheManualsProseNamesRealCommandsFlagsAndPages(t *testing.T) {
	repository := os.DirFS(promises.Root())
	var pages []string
	for _, pattern := range []string{
		"*.md", "docs/*.md", "docs/guides/*.md", "docs/provider/*.md", "docs/provider/*/*.md", "examples/*/*.md",
	} {
		found, err := fs.Glob(repository, pattern)
		if err != nil || len(found) == 0 {
			t.Errorf("no page matches %s: %v", pattern, err)
		}
		pages = append(pages, found...)
	}
	commands, links := 0, 0
	for _, page := range pages {
		text := st.Read(t, promises.Root(page))
		for _, quoted := range regexp.MustCompile("`pilotlight ([a-z][^`]*)`").FindAllStringSubmatch(text, -1) {
			root := (&app{Process: Process{Args: []string{"pilotlight"}}}).root()
			root.InitDefaultCompletionCmd()
			c, rest, err := root.Find(strings.Fields(quoted[1]))
			commands++
			if err == nil {
				err = c.ParseFlags(rest)
			}
			if err != nil || c.HasSubCommands() {
				t.Errorf("%s: %s is not a command: %v", page, quoted[0], err)
			}
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			links++
			target := promises.Root(page)
			if link[1] != "" {
				target = promises.Root(page, "..", link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !hasHeading(st.Read(t, target), link[2][1:]) {
				t.Errorf("%s: %s%s leads nowhere", page, link[1], link[2])
			}
		}
	}
	if commands < 20 || links < 100 {
		t.Errorf("only %d commands and %d links were found", commands, links)
	}
}

func hasHeading(page, anchor string) bool {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
