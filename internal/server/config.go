package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/effects"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
)

// The defaults that are Matchbox's.
const (
	DefaultDataPath   = keys.MatchboxPath
	DefaultAssetsPath = keys.MatchboxPath + "/assets"
)

// Config is the flags of serve. An empty address takes its default.
type Config struct {
	// DataPath and AssetsPath may be empty, for none.
	DataPath, AssetsPath, StatePath string
	// KeyPath is StatePath if it is empty.
	KeyPath string

	Etcd Etcd
	// ReplicaAddress is the host of this replica alone, if the listeners do not show it.
	ReplicaAddress string

	Address, TLSAddress, APIAddress string
	// Advertise is the host by which machines know us, if it is not the address
	// that they reach.
	Advertise string
	// APICertFile and APIKeyFile take the place of our authority on the API listener.
	APICertFile, APIKeyFile string

	Interfaces, LoaderPaths []string
	// NoProxyDHCP leaves it to the site's DHCP server to name this one.
	NoProxyDHCP bool
	// BootNetworks are those whose hosts are believed to be the machines that they name.
	BootNetworks []netip.Prefix
	// RateLimit is the requests a second allowed to each booting address.
	RateLimit int

	// WebTLS has the boot listener speak HTTPS, with the operator's certificate.
	WebTLS                  bool
	WebCertFile, WebKeyFile string
	// KeyRingPath turns signatures on.
	KeyRingPath, Passphrase string
	// RPCAddress turns Matchbox's gRPC API on, and the three files are that API's.
	RPCAddress, CertFile, KeyFile, CAFile string
	RPCHold                               time.Duration
	// WebhookURLs are told of stage changes and problems.
	WebhookURLs []string
	// NoticeEvery is how often stalled and silent machines are looked for, if not noticeEvery.
	NoticeEvery time.Duration
	// Rehearsal has ProxyDHCP and TFTP on free ports of loopback, and holds no answer
	// to a report, so that a caller can tell when nothing more will happen.
	Rehearsal bool
	// AsMatchbox is true if the program was started under that name.
	AsMatchbox bool

	Version string
	Log     *slog.Logger
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?$`)

// isHost is true of the empty string too.
func isHost(text string) bool {
	ip, err := netip.ParseAddr(text)
	return text == "" || err != nil && hostName.MatchString(text) || err == nil && !ip.IsUnspecified() && ip.Zone() == ""
}

// Check says what is wrong with the flags taken alone.
func (c *Config) Check() error {
	switch {
	case !isHost(c.Advertise):
		return fmt.Errorf("--advertise-address: %q is not an IP address or a host name; give one, with no scheme or port", c.Advertise)
	case !isHost(c.ReplicaAddress):
		return fmt.Errorf("--replica-address: %q is not an IP address or a host name; give one, with no scheme or port", c.ReplicaAddress)
	case (c.APICertFile == "") != (c.APIKeyFile == ""):
		return errors.New("--api-cert-file and --api-key-file go together; give both")
	case c.NoProxyDHCP && len(c.Interfaces) == 0:
		return errors.New("--no-proxy-dhcp needs --interface, where it leaves TFTP and HTTP on")
	case c.RateLimit < 0:
		return errors.New("--rate-limit cannot be negative; 0 turns it off")
	case c.RPCHold < 0:
		return errors.New("--rpc-hold cannot be negative; 0 turns it off")
	case c.StatePath == "":
		return errors.New("--state-path is empty; name a folder for the database and the keys")
	}
	for i, receiver := range c.WebhookURLs {
		if err := effects.CheckURL(receiver); err != nil {
			return fmt.Errorf("--webhook-url: number %d is not a URL; %w", i+1, err)
		}
	}
	if len(c.Etcd.Endpoints) > 0 {
		if _, err := c.Etcd.Resolve(); err != nil {
			return err
		}
	}
	return errors.Join(checkFolder("--data-path", c.DataPath, DefaultDataPath), checkFolder("--assets-path", c.AssetsPath, DefaultAssetsPath))
}

func checkFolder(flag, path, fallback string) error {
	info, err := os.Stat(path)
	switch {
	case path == "" || path == fallback && errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w; make the folder, or correct the path", flag, err)
	case !info.IsDir():
		return fmt.Errorf("%s: %s is a file; name a folder", flag, path)
	}
	return nil
}

// DefaultStatePath keeps to a folder that is in use. A new one for a server in
// Matchbox's place goes in the data directory if it can: that is all which
// Matchbox's service may write to, and all that its container keeps.
func (c *Config) DefaultStatePath() string {
	inner, usual := filepath.Join(c.DataPath, keys.InnerFolder), keys.DefaultStatePath()
	inUse := func(folder string) bool {
		_, err := os.Stat(filepath.Join(folder, keys.DatabaseFile))
		return err == nil || keys.HasAuthority(folder)
	}
	if c.DataPath == "" {
		return usual
	}
	if _, err := os.Stat(inner); err == nil {
		return inner
	}
	if !c.AsMatchbox || inUse(usual) || os.Mkdir(inner, 0o700) != nil {
		return usual
	}
	_ = os.WriteFile(filepath.Join(inner, ".gitignore"), []byte("*\n"), 0o600) // if this fails, so will the database
	return inner
}

// ImagesPath is the folder of the image cache.
func (c *Config) ImagesPath() string { return filepath.Join(c.StatePath, "images") }

// makeStateFolder also keeps the secrets out of what /assets/ serves to anyone.
func (c *Config) makeStateFolder() error {
	if err := os.MkdirAll(c.StatePath, 0o700); err != nil {
		return fmt.Errorf("--state-path: %w; name a folder that this user may write to", err)
	}
	if c.AssetsPath == "" {
		return nil
	}
	secret := []string{c.StatePath, c.KeyPath}
	if c.DataPath != "" {
		secret = append(secret, filepath.Join(c.DataPath, "bundles"))
	}
	for _, folder := range secret {
		if within(folder, c.AssetsPath) {
			return fmt.Errorf("--assets-path %s holds %s, whose secrets anyone could then download; give the images a folder of their own", c.AssetsPath, folder)
		}
	}
	return nil
}

func within(inner, outer string) bool {
	return strings.HasPrefix(realPath(inner)+"/", strings.TrimSuffix(realPath(outer), "/")+"/")
}

// realPath follows the links in as much of a path as exists.
func realPath(path string) string {
	path, _ = filepath.Abs(path) // fails only with no working directory
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path && path != "" {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}
