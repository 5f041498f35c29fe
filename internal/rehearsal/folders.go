package rehearsal

import (
	"log/slog"
	"os"
	"path/filepath"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/server"
)

// prepare lays out a throwaway server's folders. Placeholders replace the loader and every image, so
// that nothing is downloaded. They also replace the assets, unless their folder is given.
func prepare(folder string, options Options, s *definitions.Snapshot) (server.Config, error) {
	config := server.Config{
		DataPath: options.DataPath, AssetsPath: options.AssetsPath, StatePath: filepath.Join(folder, "state"),
		Address: "127.0.0.1:0", TLSAddress: "127.0.0.1:0", APIAddress: "127.0.0.1:0",
		LoaderPaths: []string{folder}, Rehearsal: true, Log: slog.New(slog.DiscardHandler),
	}
	files := []string{filepath.Join(folder, "undionly.kpxe")}
	for digest := range catalog.NamedImages(s) {
		files = append(files, filepath.Join(config.ImagesPath(), digest))
	}
	if options.AssetsPath == "" {
		config.AssetsPath = filepath.Join(folder, "assets")
		for _, p := range s.Profiles {
			for _, name := range p.Boot.Assets() {
				files = append(files, filepath.Join(config.AssetsPath, name))
			}
		}
		if err := os.Mkdir(config.AssetsPath, 0o700); err != nil {
			return config, err
		}
	}
	for _, file := range files {
		_ = os.MkdirAll(filepath.Dir(file), 0o700) // a failure shows in the write
		if err := os.WriteFile(file, []byte("a placeholder\n"), 0o600); err != nil {
			return config, err
		}
	}
	return config, nil
}
