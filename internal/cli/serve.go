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

	"github.com/pilotlight-boot/pilotlight/internal/server"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

func (a *app) serve() *cobra.Command {
	config := server.Config{Version: version(), AsMatchbox: a.namedMatchbox()}
	var extra serveFlags
	serve := func(ctx context.Context, _ []string) error { return a.runServer(ctx, config, extra) }
	c := command("serve", "Run the server", serve)
	c.Version = config.Version
	c.SetVersionTemplate("pilotlight version {{.Version}}\n")
	c.Long = "Run the server until SIGTERM or SIGINT. It reloads the data directory when that changes, and on SIGHUP."
	serverFlags(c, &config, &extra)
	return c
}

// serveFlags are the flags of serve that are not part of server.Config.
type serveFlags struct {
	logLevel, logFormat string
	dashboardLink       bool
}

func (f serveFlags) logger(to io.Writer) (*slog.Logger, error) {
	matchboxLevels := map[string]string{"trace": "debug", "warning": "warn", "fatal": "error", "panic": "error"}
	var level slog.Level
	err := level.UnmarshalText([]byte(cmp.Or(matchboxLevels[strings.ToLower(f.logLevel)], f.logLevel)))
	switch {
	case err != nil:
		return nil, usagef("--log-level: %q is not a level; write debug, info, warn or error", f.logLevel)
	case f.logFormat == "text":
		return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{Level: level})), nil
	case f.logFormat == "json":
		return slog.New(slog.NewJSONHandler(to, &slog.HandlerOptions{Level: level})), nil
	}
	return nil, usagef("--log-format: %q is not a format; write text or json", f.logFormat)
}

func serverFlags(c *cobra.Command, config *server.Config, extra *serveFlags) {
	c.ValidArgsFunction = cobra.NoFileCompletions
	f := c.Flags()
	f.SortFlags = false
	f.StringVar(&config.DataPath, "data-path", server.DefaultDataPath, "the `folder` of definitions")
	f.StringVar(&config.AssetsPath, "assets-path", server.DefaultAssetsPath,
		"the `folder` of kernels and images, served to anyone at /assets/")
	f.StringVar(&config.StatePath, "state-path", "", "the `folder` of the database, the keys and admin.token (default "+
		statedir.DefaultPath()+", or "+statedir.InnerFolder+" in the data directory if the program is named matchbox)")
	ageIdentityFlag(c, &config.AgeIdentity)
	f.StringSliceVar(&config.Interfaces, "interface", nil, "serve ProxyDHCP and TFTP on this `interface`; repeatable")
	f.BoolVar(&config.NoProxyDHCP, "no-proxy-dhcp", false, "serve only TFTP and HTTP, if your DHCP server points here")
	f.BoolVar(&config.DHCP, "dhcp", false, "also hand out addresses, in the subnets that are defined")
	f.StringSliceVar(&config.LoaderPaths, "loader-path", nil, "a `folder` of iPXE, shim and GRUB (default: the system's)")
	f.StringVar(&config.Address, "address", "",
		"the `host:port` of the boot HTTP server (default 127.0.0.1:8080, or that port on --interface)")
	f.StringVar(&config.TLSAddress, "tls-address", "",
		"the `host:port` for sealed configs and reports (default: the host of --address, port 8443)")
	f.StringVar(&config.Advertise, "advertise-address", "",
		"the `host`, host:port or proxy's URL that machines are told to use (default: the address that they reached)")
	f.StringVar(&config.MovingTo, "moving-to", "", "tell nodes to try this `host`, or host:port, once this one is gone")
	f.StringVar(&config.APIAddress, "api-address", "",
		"the `host:port` of the API, which uses TLS except on loopback (default 127.0.0.1:8090)")
	f.StringVar(&config.APICertFile, "api-cert-file", "", "the API's certificate `file` (default: from Pilotlight's CA)")
	f.StringVar(&config.APIKeyFile, "api-key-file", "", "the private key `file` for --api-cert-file")
	f.Var((*networks)(&config.BootNetworks), "boot-network",
		"trust the hosts in this routed or NAT `CIDR` to be the machines that they claim to be; repeatable")
	f.IntVar(&config.RateLimit, "rate-limit", 1000, "the `requests` per second allowed to each booting IP; 0 is no limit")
	f.DurationVar(&config.PowerInterval, "power-interval", time.Second, "after the first four, the time between power-ons")
	f.StringVar(&extra.logLevel, "log-level", "info", "the lowest `level` to log: debug, info, warn or error")
	f.StringVar(&extra.logFormat, "log-format", "text", "the `format` of the log: text or json")
	f.BoolVar(&extra.dashboardLink, "dashboard-link", false, "print a one-time link to the dashboard at startup")
	f.StringSliceVar(&config.WebhookURLs, "webhook-url", nil, "post stage changes and problems to this `URL`; repeatable")
	etcdFlags(f, &config.Etcd, &config.KeyPath)
	f.BoolVar(&config.Etcd.NoCompact, "etcd-no-compact", false, "do not compact etcd, because something else does")
	f.StringVar(&config.ReplicaAddress, "replica-address", "", "this replica's own `host` (default: --tls-address's)")
	f.BoolVar(&config.WebTLS, "web-ssl", false, "serve HTTPS instead of HTTP at --address")
	f.StringVar(&config.WebCertFile, "web-cert-file", "/etc/matchbox/ssl/server.crt", "the HTTPS certificate `file`")
	f.StringVar(&config.WebKeyFile, "web-key-file", "/etc/matchbox/ssl/server.key", "the HTTPS private key `file`")
	f.StringVar(&config.KeyRingPath, "key-ring-path", "",
		"sign configs with the first OpenPGP key in this `file`, unlocked by PILOTLIGHT_PASSPHRASE")
	f.StringVar(&config.RPCAddress, "rpc-address", "", "the `host:port` of Matchbox's gRPC API (default: off)")
	f.StringVar(&config.CertFile, "cert-file", "/etc/matchbox/server.crt", "the gRPC API's certificate `file`")
	f.StringVar(&config.KeyFile, "key-file", "/etc/matchbox/server.key", "the gRPC API's private key `file`")
	f.StringVar(&config.CAFile, "ca-file", "/etc/matchbox/ca.crt", "the CA certificate `file` that verifies gRPC clients")
	f.DurationVar(&config.RPCHold, "rpc-hold", 10*time.Minute, "how long to hold the machines of a removed group")
	for name := range strings.FieldsSeq(`address rpc-address data-path assets-path log-level
		ca-file cert-file key-file web-ssl web-cert-file web-key-file key-ring-path`) {
		f.Lookup(name).Annotations = map[string][]string{matchboxFlag: {}}
	}
}

// networks is the value of a repeatable flag of CIDRs.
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

func (a *app) runServer(ctx context.Context, config server.Config, extra serveFlags) (err error) {
	config.Log, err = extra.logger(a.Stderr)
	if err != nil {
		return err
	}
	// Passwords have no flags, because anyone can read flags in the process list.
	config.Passphrase = cmp.Or(a.Getenv("PILOTLIGHT_PASSPHRASE"), a.Getenv("MATCHBOX_PASSPHRASE"))
	config.Etcd.Password = a.Getenv(etcdPassword)
	if config.StatePath == "" {
		config.StatePath = config.DefaultStatePath() // it may create the folder
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if a.Getenv("GOMEMLIMIT") == "" {
		go limitGarbage(ctx)
	}
	// SIGHUP is caught first, because it would kill a server that is still loading.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	s, err := server.Open(ctx, config)
	if err != nil && ctx.Err() != nil { // it was stopped while it was loading
		return nil
	} else if err != nil {
		return err
	}
	if extra.dashboardLink {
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
