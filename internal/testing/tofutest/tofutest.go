// Package tofutest runs the real OpenTofu against the real provider, with no
// registry. With TOFU=terraform in the environment, it runs Terraform.
package tofutest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// setup is what all the projects of a process share.
type setup struct{ cli, plugins string }

var install = sync.OnceValues(func() (setup, error) {
	mod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return setup{}, err
	}
	root := filepath.Dir(string(mod))
	s := setup{cmp.Or(os.Getenv("TOFU"), filepath.Join(root, ".ci/tofu")), filepath.Join(root, "bin/test-plugins")}
	// The tests of several packages run at once and share these files. They take turns,
	// and only the first finds anything to replace.
	build := []string{"make", "-C", root, "install-provider", "PLUGIN_DIR=" + s.plugins}
	for _, args := range [][]string{build, {s.cli, "version"}} {
		cmd := exec.Command("flock", append([]string{filepath.Join(root, "Makefile")}, args...)...)
		if out, err := cmd.CombinedOutput(); err != nil {
			return s, fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return s, nil
})

// Project is a root module and its state.
type Project struct {
	Dir string
	// Env is added to the environment of each command.
	Env []string

	t       testing.TB
	setup   setup
	command func(name string, args ...string) *exec.Cmd
}

// New returns an empty project, whose programs are prepared by command.
func New(t testing.TB, command func(name string, args ...string) *exec.Cmd) *Project {
	t.Helper()
	p := &Project{Dir: t.TempDir(), t: t, command: command}
	var err error
	p.setup, err = install()
	p.check(err)
	p.UseMirrors()
	return p
}

// UseMirrors lets init find other providers too, in folders laid out as a mirror.
func (p *Project) UseMirrors(folders ...string) {
	p.t.Helper()
	config := "provider_installation {\n"
	for _, folder := range append(folders, p.setup.plugins) {
		config += fmt.Sprintf("  filesystem_mirror {\n    path = %q\n  }\n", folder)
	}
	p.Write("cli.tfrc", config+"}\n")
}

// Plugins returns the mirror that contains the provider.
func (p *Project) Plugins() string { return p.setup.plugins }

func (p *Project) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// Write puts a file in the project.
func (p *Project) Write(name, text string) {
	p.t.Helper()
	name = filepath.Join(p.Dir, name)
	p.check(os.MkdirAll(filepath.Dir(name), 0o700))
	p.check(os.WriteFile(name, []byte(text), 0o600))
}

// Read returns one of the project's files.
func (p *Project) Read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(filepath.Join(p.Dir, name))
	p.check(err)
	return string(data)
}

// Command prepares the CLI to run in the project. The CLI will not prompt.
func (p *Project) Command(args ...string) *exec.Cmd {
	cmd := p.command(p.setup.cli, args...)
	cmd.Dir = p.Dir
	cmd.Env = append(cmd.Environ(), "TF_CLI_CONFIG_FILE="+filepath.Join(p.Dir, "cli.tfrc"),
		"CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color",
		"TF_CLI_ARGS_apply=-auto-approve", "TF_CLI_ARGS_destroy=-auto-approve")
	cmd.Env = append(cmd.Env, p.Env...)
	return cmd
}

// unwrap undoes the CLI's breaking of lines, so that a test can look for a sentence.
func unwrap(output string) string { return strings.Join(strings.Fields(output), " ") }

// Must runs a command that has to succeed, and returns all that it printed, unwrapped.
func (p *Project) Must(args ...string) string {
	p.t.Helper()
	out, err := p.Command(args...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", args, err, out)
	}
	return unwrap(string(out))
}

// Fail runs a command that has to fail, and returns all that it printed, unwrapped.
func (p *Project) Fail(args ...string) string {
	p.t.Helper()
	out, err := p.Command(args...).CombinedOutput()
	if err == nil {
		p.t.Fatalf("%s succeeded:\n%s", args, out)
	}
	return unwrap(string(out))
}

// ExpectPlan fails unless the plan is these changes, in order of address, each
// like "update pilotlight_group.node".
func (p *Project) ExpectPlan(want ...string) {
	p.t.Helper()
	shown := p.Must("plan", "-out=plan")
	out, err := p.Command("show", "-json", "plan").Output()
	p.check(err)
	var plan struct {
		Changes []struct {
			Address string
			Change  struct{ Actions []string }
		} `json:"resource_changes"`
	}
	p.check(json.Unmarshal(out, &plan))
	var got []string
	for _, c := range plan.Changes {
		if action := strings.Join(c.Change.Actions, "+"); action != "no-op" && action != "open" { // of an ephemeral resource
			got = append(got, action+" "+c.Address)
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		p.t.Fatalf("the plan is %q, want %q:\n%s", got, want, shown)
	}
}
