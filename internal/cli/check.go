package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
)

type checked struct {
	OK     bool               `json:"ok"`
	Faults definitions.Faults `json:"faults"`
}

func (a *app) check() *cobra.Command {
	var assetsPath string
	c := command("check DIR", "Find every fault in a data directory", func(_ context.Context, args []string) error {
		if beside := filepath.Join(args[0], "assets"); assetsPath == "" {
			if _, err := os.Stat(beside); err == nil {
				assetsPath = beside
			}
		}
		if _, err := os.Stat(assetsPath); assetsPath != "" && err != nil {
			return usagef("--assets-path: %v; correct the path", err)
		}
		s, faults := catalog.Check(args[0], assetsPath, ignition.NewRenderer())
		if len(s.GroupIDs())+len(s.Profiles)+len(s.Bundles)+len(s.Bootstraps)+len(s.Templates) == 0 && faults.Err() == nil {
			faults = append(faults, definitions.Fault{File: args[0], Message: "holds no definition; name the folder that has groups/ and profiles/"})
		}
		result := checked{faults.Err() == nil, append(definitions.Faults{}, faults...)}
		err := a.show(result, func() {
			for _, fault := range faults {
				a.printf("%s\n", fault)
			}
			if result.OK {
				a.printf("%s is fit to serve: %s, %s, %s, %s\n", args[0], count(len(s.GroupIDs()), "group"), count(len(s.Profiles), "profile"),
					count(len(s.Bundles), "bundle"), count(len(s.Bootstraps), "bootstrap"))
			}
		})
		if !result.OK {
			return fmt.Errorf("%s cannot be served", args[0])
		}
		return err
	})
	c.Flags().StringVar(&assetsPath, "assets-path", "", "the `folder` in which to look for kernels and initrds (default: DIR/assets, if it exists)")
	return takesFolder(a.printsData(c))
}
