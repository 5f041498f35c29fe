package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
)

type checked struct {
	OK     bool               `json:"ok"`
	Faults definitions.Faults `json:"faults"`
}

func (a *app) check() *cobra.Command {
	var assetsPath string
	c := command("check DIR", "Find every fault in a data directory",
		func(ctx context.Context, args []string) error { return a.runCheck(ctx, args[0], assetsPath) })
	c.Flags().StringVar(&assetsPath, "assets-path", "",
		"the `folder` in which to look for kernels and initrds (default: DIR/assets, if it exists)")
	return takesFolder(a.decrypts(a.printsData(c)))
}

func (a *app) runCheck(ctx context.Context, dir, assetsPath string) error {
	folder := cmp.Or(assetsPath, filepath.Join(dir, "assets"))
	if _, err := os.Stat(folder); err != nil && assetsPath != "" {
		return usagef("--assets-path: %v; correct the path", err)
	} else if err != nil {
		folder = ""
	}
	s, faults := catalog.Check(ctx, a.dataDir(dir), folder, ignition.NewRenderer())
	present := func(kind definitions.Kind) bool { return s.Count(kind) > 0 }
	if !slices.ContainsFunc(definitions.Kinds(), present) && faults.Err() == nil {
		faults = append(faults, definitions.Fault{
			File: dir, Message: "has no definitions; name the folder that has groups/ and profiles/",
		})
	}
	result := checked{faults.Err() == nil, append(definitions.Faults{}, faults...)}
	err := a.show(result, func() {
		for _, fault := range faults {
			a.printf("%s\n", fault)
		}
		if result.OK {
			a.printf("%s is fit to serve: %s, %s, %s, %s\n", dir, count(s.Count(definitions.KindGroup), "group"),
				count(len(s.Profiles), "profile"), count(len(s.Bundles), "bundle"), count(len(s.Bootstraps), "bootstrap"))
		}
	})
	if !result.OK {
		return fmt.Errorf("%s cannot be served", dir)
	}
	return err
}
