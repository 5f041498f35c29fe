package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/server"
)

func (a *app) serve() *cobra.Command {
	config := server.Config{Version: version(), AsMatchbox: a.namedMatchbox()}
	var extra serveFlags
	c := command("serve", "Run the server", func(ctx context.Context, _ []string) error {
		var err error
		if config.Log, err = extra.logger(a.Stderr); err != nil {
			return err
		}
		// It has no flag, which anyone could read in the process list.
		config.Passphrase = cmp.Or(a.Getenv("PILOTLIGHT_PASSPHRASE"), a.Getenv("MATCHBOX_PASSPHRASE"))
		config.Etcd.Password = a.Getenv(etcdPassword)
		if config.StatePath == "" {
			config.StatePath = config.DefaultStatePath()
		}
		return a.runServer(ctx, config, extra.dashboardLink)
	})
	c.Version = config.Version
	c.SetVersionTemplate("pilotlight version {{.Version}}\n")
	c.Long = "Run the server until SIGTERM or SIGINT. It reads the data directory again when that changes, and on SIGHUP."
	serverFlags(c, &config, &extra)
	return c
}

// serveFlags are those that are not the server's own concern.
type serveFlags struct {
	logLevel, logFormat string
	dashboardLink       bool
}

func (f serveFlags) logger(to io.Writer) (*slog.Logger, error) {
	least, err := parseLevel(f.logLevel)
	switch options := (&slog.HandlerOptions{Level: least}); f.logFormat {
	case "text":
		return slog.New(slog.NewTextHandler(to, options)), err
	case "json":
		return slog.New(slog.NewJSONHandler(to, options)), err
	}
	return nil, usagef("--log-format: %q is not a format; write text or json", f.logFormat)
}

func serverFlags(c *cobra.Command, config *server.Config, extra *serveFlags) {
	c.ValidArgsFunction = cobra.NoFileCompletions
	f := c.Flags()
	f.SortFlags = false
	f.StringVar(&config.DataPath, "data-path", server.DefaultDataPath, "the `folder` of definitions")
	f.StringVar(&config.AssetsPath, "assets-path", server.DefaultAssetsPath, "the `folder` of kernels and images, served to anyone at /assets/")
	f.StringVar(&config.StatePath, "state-path", "", "the `folder` of the database, the keys and admin.token (default "+
		keys.DefaultStatePath()+", or "+keys.InnerFolder+" in the data directory if the program is named matchbox)")
	f.StringSliceVar(&config.Interfaces, "interface", nil, "answer firmware by ProxyDHCP and TFTP on this `interface`; repeatable")
	f.BoolVar(&config.NoProxyDHCP, "no-proxy-dhcp", false, "serve only TFTP and HTTP on --interface, for a DHCP server that names this one itself")
	f.StringSliceVar(&config.LoaderPaths, "loader-path", nil, "a `folder` of iPXE, shim and GRUB (default: where distributions install them)")
	f.StringVar(&config.Address, "address", "", "the `host:port` of boot HTTP (default 127.0.0.1:8080, or that port on --interface)")
	f.StringVar(&config.TLSAddress, "tls-address", "", "the `host:port` of sealed configs and reports (default: the host of --address, port 8443)")
	f.StringVar(&config.Advertise, "advertise-address", "", "the `host` that machines are told to use (default: the address that they reached)")
	f.StringVar(&config.APIAddress, "api-address", "", "the `host:port` of the API, which uses TLS off loopback (default 127.0.0.1:8090)")
	f.StringVar(&config.APICertFile, "api-cert-file", "", "a certificate `file` for the API, in place of one from Pilotlight's authority")
	f.StringVar(&config.APIKeyFile, "api-key-file", "", "the `file` of that certificate's key")
	f.Var((*networks)(&config.BootNetworks), "boot-network", "take the word of the hosts in this routed or translated `CIDR` that they are the machines they name; repeatable")
	f.IntVar(&config.RateLimit, "rate-limit", 1000, "the `requests` a second allowed to each booting address; 0 for no limit")
	f.StringVar(&extra.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	f.StringVar(&extra.logFormat, "log-format", "text", "the `format` of the log: text or json")
	f.BoolVar(&extra.dashboardLink, "dashboard-link", false, "print a one-time link to the dashboard at the start")
	f.StringSliceVar(&config.WebhookURLs, "webhook-url", nil, "a `URL` to tell of stage changes and problems; repeatable")
	etcdFlags(f, &config.Etcd, &config.KeyPath)
	f.BoolVar(&config.Etcd.NoCompact, "etcd-no-compact", false, "leave compaction to whoever else uses that etcd")
	f.StringVar(&config.ReplicaAddress, "replica-address", "", "the `host` of this replica alone (default: that of --tls-address)")
	f.BoolVar(&config.WebTLS, "web-ssl", false, "serve HTTPS in place of HTTP at --address")
	f.StringVar(&config.WebCertFile, "web-cert-file", "/etc/matchbox/ssl/server.crt", "the certificate `file` for --web-ssl")
	f.StringVar(&config.WebKeyFile, "web-key-file", "/etc/matchbox/ssl/server.key", "the `file` of that certificate's key")
	f.StringVar(&config.KeyRingPath, "key-ring-path", "", "sign configs with the first OpenPGP key in this `file`, unlocked by PILOTLIGHT_PASSPHRASE")
	f.StringVar(&config.RPCAddress, "rpc-address", "", "the `host:port` of Matchbox's gRPC API (default: off)")
	f.StringVar(&config.CertFile, "cert-file", "/etc/matchbox/server.crt", "the certificate `file` for the gRPC API")
	f.StringVar(&config.KeyFile, "key-file", "/etc/matchbox/server.key", "the `file` of that certificate's key")
	f.StringVar(&config.CAFile, "ca-file", "/etc/matchbox/ca.crt", "the `file` of the authority whose clients may use the gRPC API")
	f.DurationVar(&config.RPCHold, "rpc-hold", 10*time.Minute, "the `time` for which a group that has gone away holds its machines")
	for name := range strings.FieldsSeq("address rpc-address data-path assets-path log-level ca-file cert-file key-file web-ssl web-cert-file web-key-file key-ring-path") {
		f.Lookup(name).Annotations = map[string][]string{matchboxFlag: {}}
	}
}

// networks is a repeatable flag.
type networks []netip.Prefix

func (n *networks) Set(text string) error {
	for part := range strings.SplitSeq(text, ",") {
		network, err := netip.ParsePrefix(strings.TrimSpace(part))
		if err != nil {
			return fmt.Errorf("%q is not a network; write it like 10.20.0.0/24", part)
		}
		*n = append(*n, network.Masked())
	}
	return nil
}

func (n *networks) String() string { return strings.Trim(fmt.Sprint(*n), "[]") }
func (*networks) Type() string     { return "list of networks, like 10.20.0.0/24" }

// parseLevel also knows the names that only Matchbox has.
func parseLevel(name string) (level slog.Level, _ error) {
	switch strings.ToLower(name) {
	case "trace":
		return slog.LevelDebug, nil
	case "warning":
		return slog.LevelWarn, nil
	case "fatal", "panic":
		return slog.LevelError, nil
	}
	if level.UnmarshalText([]byte(name)) != nil {
		return 0, usagef("--log-level: %q is not a level; write debug, info, warn or error", name)
	}
	return level, nil
}

func (a *app) runServer(ctx context.Context, config server.Config, printLink bool) error {
	// Caught from the start, as SIGHUP would end a server that is still loading.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	s, err := server.Open(ctx, config)
	if err != nil {
		return err
	}
	if printLink {
		a.printf("The dashboard, with a link that works once: %s\n", s.DashboardLink())
	}
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		config.Log.Warn("cannot tell systemd that the server is ready", "error", err)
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
