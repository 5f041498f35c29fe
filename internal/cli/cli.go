// Package cli is the pilotlight command.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
)

// Process is the arguments, environment and streams with which a command runs.
type Process struct {
	Args           []string // beginning with the program's name
	Getenv         func(string) string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// app is one run of one command.
type app struct {
	Process
	server client.Config
	// ageIdentity is the file of the keys that decrypt a directory's files, or a backup.
	ageIdentity string
	json        bool
	yes         bool
	parsed      bool // the command line and the environment were accepted
}

// usage is a usage error that a handler finds, after cobra has accepted the command line.
type usage struct{ error }

func usagef(format string, args ...any) error { return usage{fmt.Errorf(format, args...)} }

// Run runs a command and returns its exit status: 0, 1 for a failure or a timeout, or 2 for a usage error.
func Run(ctx context.Context, p Process) int {
	a := &app{Process: p}
	root := a.root()
	root.SetArgs(p.arguments())
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(p.Stderr, "pilotlight:", printable(string(assets.HidePasswords([]byte(err.Error())))))
	if _, misused := errors.AsType[usage](err); a.parsed && !misused {
		return 1
	}
	fmt.Fprintf(p.Stderr, "See: %s --help\n", command.CommandPath())
	return 2
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "pilotlight",
		Short: "Boot bare-metal machines, and bootstrap them once their bundles are on disk",
		Long: "Pilotlight boots bare-metal machines over the network, and starts a cluster's bootstrap\n" +
			"once its bundles are confirmed on their disks.\n\n" +
			"Flags take one dash or two. Each has an environment variable: --data-path is PILOTLIGHT_DATA_PATH.",
		Version: version(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(c *cobra.Command, _ []string) error {
			err := a.readEnvironment(c.Flags())
			a.parsed = err == nil
			return err
		},
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if strings.Contains(err.Error(), "duration") {
			return fmt.Errorf("%w; write it like 90s or 10m", err)
		}
		return err
	})
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, c := range commands {
			c.GroupID = title
			root.AddCommand(c)
		}
	}
	group("Local commands:", a.serve(), a.check(), a.render(), a.rehearse(), a.doctor(), a.restore(), a.version())
	group("Monitoring:", a.dashboard(), a.machines(), a.events(), a.logs(), a.explain(), a.wait(), a.status(),
		a.leases())
	group("Operations:", a.approve(), a.reprovision(), a.power(), a.media(), a.bootstrap(), a.rollout(),
		a.replace(), a.forget(), a.unhold(), a.token(), a.backup(), a.replicas())
	group("Definitions:", a.apply(), a.get(), a.delete(), a.assets())
	group("Migrating from Matchbox:", a.adopt())
	return root
}

var singleDash = regexp.MustCompile(`^-[a-z][a-z-]+(=|$)`)

// arguments returns the command line for cobra. It accepts -address for --address, and a program that is
// named matchbox runs serve unless it is given a command, since Matchbox has none.
func (p Process) arguments() []string {
	args := append([]string{}, p.Args[1:]...) // cobra takes nil to mean os.Args
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		if singleDash.MatchString(args[i]) {
			args[i] = "-" + args[i]
		}
	}
	if p.namedMatchbox() && (len(args) == 0 || strings.HasPrefix(args[0], "-")) {
		return slices.Insert(args, 0, "serve")
	}
	return args
}

func (p Process) namedMatchbox() bool { return filepath.Base(p.Args[0]) == "matchbox" }

// These annotations change how a flag is read from the environment.
const (
	noVariable   = "no-variable" // only the command line may set it
	matchboxFlag = "matchbox"    // it also has a MATCHBOX_ variable
)

// onlyOnCommandLine is for a flag that chooses what is overwritten, which a variable left in a shell must not.
func onlyOnCommandLine(c *cobra.Command, flag string) {
	c.Flags().Lookup(flag).Annotations = map[string][]string{noVariable: {}}
}

// readEnvironment sets each flag that the command line did not from its environment variable.
func (a *app) readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		suffix := strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		name := "PILOTLIGHT_" + suffix
		if a.Getenv(name) == "" && f.Annotations[matchboxFlag] != nil {
			name = "MATCHBOX_" + suffix
		}
		value := a.Getenv(name)
		settable := f.Annotations[noVariable] == nil && f.Name != "help" && f.Name != "version"
		if value == "" || f.Changed || !settable {
			return
		}
		if invalid := flags.Set(f.Name, value); invalid != nil {
			err = errors.Join(err, fmt.Errorf("%s is %q, which is not a %s", name, value, f.Value.Type()))
		}
	})
	return err
}

// command returns a command that takes the arguments which use names. Those in brackets are optional.
func command(use, short string, run func(ctx context.Context, args []string) error) *cobra.Command {
	names := strings.Fields(use)[1:]
	required := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name[0] == '[' })
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(c *cobra.Command, args []string) error {
			switch {
			case len(args) < len(required):
				return fmt.Errorf("%s is missing; usage: %s", required[len(args)], c.UseLine())
			case len(args) > len(names) && c.Flags().Lookup("data-path") != nil:
				return fmt.Errorf("%s takes no argument; for a data directory, write --data-path %s", c.Name(), args[0])
			case len(args) > len(names) && !strings.HasSuffix(use, "...]"):
				return fmt.Errorf("%q is one argument too many; usage: %s", args[len(names)], c.UseLine())
			case slices.Contains(args, ""):
				return fmt.Errorf("an argument is empty; usage: %s", c.UseLine())
			}
			return nil
		},
		RunE: func(c *cobra.Command, args []string) error { return run(c.Context(), args) },
	}
}

// parent returns a command that only groups subcommands.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	names := strings.Join(mapped(children, (*cobra.Command).Name), ", ")
	c := &cobra.Command{Use: use, Short: short, Args: cobra.ArbitraryArgs}
	c.RunE = func(*cobra.Command, []string) error {
		return usagef("%s takes one of: %s", use, names)
	}
	c.AddCommand(children...)
	return c
}

// remote returns a command that calls a server's API, and takes --json.
func (a *app) remote(use, short string, run func(context.Context, *client.Client, []string) error) *cobra.Command {
	return a.talksToServer(command(use, short, func(ctx context.Context, args []string) error {
		api, err := client.New(a.server)
		if err != nil {
			return err
		}
		return run(ctx, api, args)
	}))
}

func (a *app) talksToServer(c *cobra.Command) *cobra.Command {
	f := c.Flags()
	f.StringVar(&a.server.URL, "url", "", "the API's URL, or the replicas' with commas between (default: this host's)")
	f.StringVar(&a.server.Token, "token", "", "the API token; prefer PILOTLIGHT_TOKEN, which ps does not show")
	f.StringVar(&a.server.CACert, "ca-cert", "", "the CA certificate `file` that verifies the server")
	f.StringVar(&a.server.StatePath, "state-path", "", "read the URL, token and CA from this local state `folder`")
	c.ValidArgsFunction = cobra.NoFileCompletions
	return a.printsData(c)
}

func ageIdentityFlag(c *cobra.Command, file *string) {
	c.Flags().StringVar(file, "age-identity", "", "the `file` of the private key for what is encrypted with age")
}

// decrypts is for a command that may read an encrypted file.
func (a *app) decrypts(c *cobra.Command) *cobra.Command {
	ageIdentityFlag(c, &a.ageIdentity)
	return c
}

func (a *app) dataDir(path string) datadir.Dir {
	return datadir.Dir{Path: path, AgeIdentity: a.ageIdentity}
}

func (a *app) printsData(c *cobra.Command) *cobra.Command {
	c.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return c
}

// release is the version that make dist sets through the linker.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, info.Main.Version, "(devel)")
	}
	return cmp.Or(release, "(devel)")
}

func (a *app) version() *cobra.Command {
	return a.printsData(command("version", "Print the version", func(context.Context, []string) error {
		build := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return a.show(build, func() { a.printf("pilotlight %s (%s, %s)\n", build.Version, build.Go, build.Platform) })
	}))
}
