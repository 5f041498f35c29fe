// Package server wires the listeners, the store and the catalog into one process.
package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/boot/dhcp"
	"github.com/pilotlight-boot/pilotlight/boot/tftp"
	"github.com/pilotlight-boot/pilotlight/boot/web"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/api"
	"github.com/pilotlight-boot/pilotlight/internal/backup"
	"github.com/pilotlight-boot/pilotlight/internal/blobs"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
	"github.com/pilotlight-boot/pilotlight/internal/effects"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/matchbox"
	"github.com/pilotlight-boot/pilotlight/internal/metrics"
	"github.com/pilotlight-boot/pilotlight/internal/peers"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/internal/steplog"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Server is a server whose ports are open.
type Server struct {
	BootURL, TLSURL, APIURL  string // how to reach the listeners from this host
	AdminToken               string
	RPCAddress               string         // empty unless Matchbox's gRPC API is on
	DHCPAddress, TFTPAddress netip.AddrPort // where a rehearsal's machines find those services
	RehearsalSecret          string         // the value of RehearsalHeader

	config    Config
	folders   statedir.Folders
	store     *store.Store
	catalog   *catalog.Catalog
	renderer  *ignition.Renderer
	authority *keys.Authority
	metrics   *metrics.Metrics
	links     *api.Links
	logs      *steplog.Logs
	power     *effects.Power
	leasing   *dhcp.Server // nil without --dhcp
	media     mediaTemplate

	webhookKey []byte
	keyFiles   statedir.Keys // as they were at the start, for a backup after their folder is lost
	self       store.Replica // set only for a replica
	peers      *peers.Peers  // likewise

	shares   descriptors.Shares
	pressure *descriptors.Pressure

	boot, sealed, api *listener
	grubFiles         func(name string, client, local netip.Addr) (io.ReadSeekCloser, bool)
	loops             []func(context.Context) error
	closers           []func() error
}

// Open loads the definitions and opens every port, or fails with nothing left open. The caller must then call Run.
func Open(ctx context.Context, config Config) (*Server, error) {
	s := &Server{config: config, renderer: ignition.NewRenderer(), links: api.NewLinks(), logs: steplog.New()}
	s.folders = statedir.Folders{State: config.StatePath, Keys: cmp.Or(config.KeyPath, config.StatePath)}
	s.config.Descriptors = cmp.Or(config.Descriptors, descriptors.Limit())
	s.shares = descriptors.Share(s.config.Descriptors)
	s.pressure = &descriptors.Pressure{Log: config.Log}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *Server) open(ctx context.Context) (err error) {
	cfg := &s.config
	if err := cfg.Check(); err != nil {
		return err
	}
	var loaders *tftp.Loaders
	if len(cfg.Interfaces)+len(cfg.LoaderPaths) > 0 {
		if loaders, err = tftp.FindLoaders(cfg.LoaderPaths); err != nil {
			return err
		}
	}
	if err := s.openStore(ctx); err != nil {
		return err
	}
	if err := s.openCatalog(ctx); err != nil {
		return err
	}
	s.metrics = metrics.New(s.store, s.catalog, cfg.Version)
	s.addNotifiers(ctx)
	if err := s.serveMachines(loaders); err != nil {
		return err
	}
	if len(cfg.Interfaces) > 0 || cfg.Rehearsal {
		if err := s.listenFirmware(loaders); err != nil {
			return err
		}
	}
	if cfg.RPCAddress != "" {
		if err := s.listenRPC(); err != nil {
			return err
		}
	}
	if err := s.serveAPI(); err != nil {
		return err
	}
	cfg.Log.Info("serving", "boot", s.BootURL, "tls", s.TLSURL, "api", s.APIURL, "state", cfg.StatePath)
	return nil
}

// openStore also opens the ports, which a replica has to name as it joins.
func (s *Server) openStore(ctx context.Context) error {
	if err := s.makeStateFolder(); err != nil {
		return err
	}
	single := len(s.config.Etcd.Endpoints) == 0
	if single {
		if err := s.folders.WithKeysLocked(s.openSingle); err != nil {
			return err
		}
	}
	if err := s.listenBoot(); err != nil {
		return err
	}
	if err := s.listenAPI(); err != nil || single {
		return err
	}
	return s.joinReplicas(ctx)
}

func (s *Server) openCatalog(ctx context.Context) (err error) {
	cfg, absent := &s.config, ""
	if _, err := os.Stat(cfg.DataPath); errors.Is(err, fs.ErrNotExist) {
		cfg.Log.Info("there is no data directory, so only what the API is given will be served",
			"data-path", cfg.DataPath)
		cfg.DataPath, absent = "", cfg.DataPath
	}
	images := assets.NewCache(cfg.ImagesPath())
	s.closeLater(images.Close)
	config := catalog.Config{
		Store: s.store, Renderer: s.renderer, Images: images, Hold: cfg.RPCHold, Rehearsal: cfg.Rehearsal, Log: cfg.Log,
		DataPath: cfg.DataPath, AssetsPath: cfg.AssetsPath, StatePath: cfg.StatePath, AbsentPath: absent,
		AgeIdentity: cfg.AgeIdentity,
	}
	if len(cfg.Etcd.Endpoints) > 0 {
		s.peers = peers.New(s.store, s.authority, cfg.Log)
		s.background(func(ctx context.Context) { s.peers.FetchHeard(ctx, s.self.Name) })
		config.DirectoryKey = s.authority.Derive("directory")
	}
	config.Blobs = blobs.Open(ctx, s.folders.Path(statedir.BlobsFolder), s.peers)
	s.catalog, err = catalog.Open(ctx, config)
	s.background(s.catalog.Run)
	return err
}

func (s *Server) serveMachines(loaders *tftp.Loaders) (err error) {
	cfg := &s.config
	config := web.Config{
		Store: s.store, Renderer: s.renderer, AssetFolders: s.catalog.AssetFolders(), Images: s.catalog.Images,
		BootURL: s.bootURL(), TLSURL: s.tlsURL(), Shares: s.shares, Pressure: s.pressure, Logs: s.logs,
		Blobs: s.catalog.Blobs, Media: s.mediaOf, TPMs: s.authority.Verifier(), AnyVendor: cfg.Rehearsal,
		Authority: s.authority.PEM, RateLimit: cfg.RateLimit, AnswerAtOnce: cfg.Rehearsal, Log: cfg.Log,
		BootNetworks: cfg.BootNetworks, OnLoopback: s.sealed.address.Addr().IsLoopback(), Observe: s.metrics.HTTP,
		// Without ProxyDHCP, the site's DHCP server sends every machine here, even those meant to boot from disk.
		WaitForGroup: len(cfg.Interfaces) > 0 && !cfg.NoProxyDHCP,
	}
	if cfg.AsMatchbox {
		config.Name = "matchbox" // health checks look for it
	}
	if cfg.KeyRingPath != "" {
		signer, err := matchbox.OpenSigner(cfg.KeyRingPath, cfg.Passphrase)
		if err != nil {
			return fmt.Errorf("--key-ring-path: %w", err)
		}
		config.Sign = signer.Sign
	}
	var secure *tls.Config
	if cfg.WebTLS {
		if secure, err = userTLS(cfg.WebCertFile, cfg.WebKeyFile); err != nil {
			return fmt.Errorf("--web-ssl needs --web-cert-file and --web-key-file: %w", err)
		}
	}
	if loaders != nil {
		config.Loader = loaders.Content
	}
	plain, sealed := web.Handlers(config)
	if s.peers != nil {
		sealed = s.peers.ServeLogs(s.logs, s.peers.ServeHeard(s.catalog.Blobs.Handler(sealed)))
	}
	s.grubFiles = web.GRUBFiles(config)
	if cfg.Rehearsal {
		s.RehearsalSecret = rand.Text()
		plain, sealed = s.requireRehearsalSecret(plain), s.requireRehearsalSecret(sealed)
		s.grubFiles = nil // TFTP can carry no secret, so it serves only the stand-in loader
	}
	s.BootURL, s.TLSURL = s.boot.localURL(cfg.bootScheme()), s.sealed.localURL("https")
	pool := descriptors.NewPool("machines' connections", s.shares.Machines, s.pressure)
	s.serveHTTP(pool.Listener(s.boot), plain, secure, nil)
	s.serveHTTP(pool.Listener(s.sealed), sealed, s.authority.TLSConfig(cfg.AdvertisedHost(), cfg.ReplicaAddress),
		web.WatchHandshakes(config))
	s.store.SetHost(s.host())
	if len(cfg.Etcd.Endpoints) == 0 {
		s.watchStranded()
	}
	return nil
}

// readLog returns a machine's log, from whichever replica its node reports to.
func (s *Server) readLog(ctx context.Context, mac groups.MAC, after uint64) steplog.Log {
	log := s.logs.Read(mac, after)
	if s.peers == nil {
		return log
	}
	return s.peers.LatestLog(ctx, log, mac, after)
}

func (s *Server) serveAPI() (err error) {
	cfg := &s.config
	var secure *tls.Config
	if cfg.APICertFile != "" {
		if secure, err = userTLS(cfg.APICertFile, cfg.APIKeyFile); err != nil {
			return err
		}
	} else if strings.HasPrefix(s.APIURL, "https:") {
		secure = s.authority.TLSConfig(cfg.AdvertisedHost(), cfg.ReplicaAddress)
	}
	handler := api.Handler(api.Config{
		ReadLog: s.readLog, ReadBMC: s.power.Read, Media: s.mediaOf, SubnetWarnings: s.subnetWarnings,
		Store: s.store, Catalog: s.catalog, AdminToken: s.AdminToken, DigestKey: s.authority.DigestKey(),
		Replica: s.self.Name, Links: s.links, Metrics: s.metrics, Version: cfg.Version, Log: cfg.Log,
		Descriptors: cfg.Descriptors,
		Backup:      func(to io.Writer) error { return backup.Write(to, s.store, s.folders, s.keyFiles, cfg.Version) },
	})
	s.serveHTTP(descriptors.NewPool("the API", s.shares.API, s.pressure).Listener(s.api), handler, secure, nil)
	s.writeClientFiles()
	return nil
}

// Run serves until ctx ends or a listener fails, and then closes everything.
func (s *Server) Run(ctx context.Context) error {
	running, ctx := errgroup.WithContext(ctx)
	for _, loop := range s.loops {
		running.Go(func() error { return loop(ctx) })
	}
	return errors.Join(running.Wait(), s.close())
}

// Reload asks for the data directory to be read again, and does not wait.
func (s *Server) Reload() { s.catalog.Reload() }

// DashboardLink returns a URL that signs a browser in as the administrator, once.
func (s *Server) DashboardLink() string { return s.APIURL + s.links.For(s.AdminToken).URL }

// background adds a loop that cannot fail.
func (s *Server) background(loop func(context.Context)) {
	s.loops = append(s.loops, func(ctx context.Context) error {
		loop(ctx)
		return nil
	})
}

func (s *Server) closeLater(closer func() error) { s.closers = append(s.closers, closer) }

// close closes the store last, which then writes what the listeners last saw.
func (s *Server) close() error {
	for _, closer := range slices.Backward(s.closers) {
		_ = closer() // a listener that has served is closed already
	}
	if s.store == nil {
		return nil
	}
	return s.store.Close()
}
