package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/server"
)

func (a *app) serve() *cobra.Command {
	config := server.Config{Version: version()}
	var level string
	c := command("serve", "Run the server", func(ctx context.Context, _ []string) error {
		var options slog.LevelVar
		if options.UnmarshalText([]byte(level)) != nil {
			return usagef("--log-level: %q is not a level; write debug, info, warn or error", level)
		}
		config.Log = slog.New(slog.NewTextHandler(a.Stderr, &slog.HandlerOptions{Level: &options}))
		return runServer(ctx, config)
	})
	c.Long = "Run the server until SIGTERM or SIGINT. It reads the data directory again when that changes, and on SIGHUP."
	c.ValidArgsFunction = cobra.NoFileCompletions
	f := c.Flags()
	f.SortFlags = false
	f.StringVar(&config.DataPath, "data-path", server.DefaultDataPath, "the `folder` of definitions")
	f.StringVar(&config.AssetsPath, "assets-path", server.DefaultAssetsPath, "the `folder` of kernels and images, served to anyone at /assets/")
	f.StringVar(&config.StatePath, "state-path", keys.DefaultStatePath(), "the `folder` of the database, the keys and admin.token")
	f.StringSliceVar(&config.Interfaces, "interface", nil, "answer firmware by ProxyDHCP and TFTP on this `interface`; repeatable")
	f.StringSliceVar(&config.LoaderPaths, "loader-path", nil, "a `folder` of iPXE loaders (default: where distributions install them)")
	f.StringVar(&config.Address, "address", "", "the `host:port` of boot HTTP (default 127.0.0.1:8080, or that port on --interface)")
	f.StringVar(&config.TLSAddress, "tls-address", "", "the `host:port` of sealed configs and reports (default: the host of --address, port 8443)")
	f.StringVar(&config.Advertise, "advertise-address", "", "the `host` that machines are told to use (default: the address that they reached)")
	f.StringVar(&config.APIAddress, "api-address", "127.0.0.1:8090", "the `host:port` of the API, which uses TLS off loopback")
	f.StringVar(&config.APICertFile, "api-cert-file", "", "a certificate `file` for the API, in place of one from Pilotlight's authority")
	f.StringVar(&config.APIKeyFile, "api-key-file", "", "the `file` of that certificate's key")
	f.IntVar(&config.RateLimit, "rate-limit", 1000, "the `requests` a second allowed to each booting address; 0 for no limit")
	f.StringVar(&level, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	return c
}

func runServer(ctx context.Context, config server.Config) error {
	// Caught from the start, as SIGHUP would end a server that is still loading.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	s, err := server.Open(ctx, config)
	if err != nil {
		return err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- s.Run(ctx) }()
	for {
		select {
		case <-hangUps:
			s.Reload()
		case err := <-stopped:
			config.Log.Info("stopped")
			return err
		}
	}
}
