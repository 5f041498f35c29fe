package rehearsal

import (
	"cmp"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/server"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// prepare lays out a throwaway server's folders. Placeholders replace the loader and every image, so
// that nothing is downloaded. They also replace the assets, unless their folder is given.
func prepare(folder string, options Options, s *definitions.Snapshot) (server.Config, error) {
	config := server.Config{
		DataPath: options.DataPath, AssetsPath: options.AssetsPath, StatePath: filepath.Join(folder, "state"),
		Address: "127.0.0.1:0", TLSAddress: "127.0.0.1:0", APIAddress: "127.0.0.1:0",
		AgeIdentity: options.AgeIdentity, LoaderPaths: []string{folder}, Rehearsal: true, Log: slog.New(slog.DiscardHandler),
	}
	files := []string{filepath.Join(folder, "undionly.kpxe")}
	for digest := range catalog.NamedImages(s) {
		files = append(files, filepath.Join(config.ImagesPath(), digest))
	}
	if options.AssetsPath == "" {
		config.AssetsPath = filepath.Join(folder, "assets")
		if err := os.Mkdir(config.AssetsPath, 0o700); err != nil {
			return config, err
		}
	}
	for _, file := range append(files, standIns(options, config.AssetsPath, s)...) {
		_ = os.MkdirAll(filepath.Dir(file), 0o700) // a failure shows in the write
		if err := os.WriteFile(file, []byte("a placeholder\n"), 0o600); err != nil {
			return config, err
		}
	}
	return config, nil
}

// standIns returns a file for each asset that any group's script names, unless the real assets are given.
func standIns(options Options, folder string, s *definitions.Snapshot) []string {
	if options.AssetsPath != "" {
		return nil
	}
	var names []string
	composer := compose.New(ignition.NewRenderer(), s)
	for _, id := range s.IDs(definitions.KindGroup) {
		if plan := s.Plan(id); plan != nil {
			labels := plan.Group.Labels().WithMAC(cmp.Or(plan.MAC, "02:00:00:00:00:01"))
			request := ignition.Request{Plan: plan, Labels: labels, RawQuery: labels.Query()}
			request.Server.BootURL = profiles.URLVariable
			script, _ := composer.Script(request, compose.IPXE) // its machine will show what is wrong
			for _, f := range script.Fetches {
				if name, isAsset := f.Asset(); isAsset {
					names = append(names, filepath.Join(folder, name))
				}
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(slices.Clone(names)), func(name string) bool { // these are folders
		i, _ := slices.BinarySearch(names, name+"/")
		return i < len(names) && strings.HasPrefix(names[i], name+"/")
	})
}
