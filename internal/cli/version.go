package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker in what make dist builds.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok && info.Main.Version != "" {
		return info.Main.Version
	} else if release == "" {
		return "(devel)"
	}
	return release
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
