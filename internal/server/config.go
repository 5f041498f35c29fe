package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

// These defaults are the same as Matchbox's.
const (
	DefaultDataPath   = statedir.MatchboxPath
	DefaultAssetsPath = statedir.MatchboxPath + "/assets"
)

// Config has the flags of serve. An empty address takes its default.
type Config struct {
	DataPath, AssetsPath string // empty for none
	AgeIdentity          string // the file of the keys for the data directory's encrypted files
	StatePath, KeyPath   string // an empty KeyPath means StatePath

	Etcd           Etcd
	ReplicaAddress string // the host of this particular replica, if the listeners do not show it

	Address, TLSAddress, APIAddress string
	Advertise                       string // the host or URL that machines are told to use, if not the address that they reach
	MovingTo                        string // the host, or host and TLS port, that nodes are to try next
	APICertFile, APIKeyFile         string // the API's certificate, in place of one from the server's authority

	Interfaces, LoaderPaths []string
	NoProxyDHCP             bool           // the site's DHCP server names this one
	DHCP                    bool           // it hands out the addresses of the defined subnets
	BootNetworks            []netip.Prefix // hosts there are believed to be the machines that they name
	RateLimit               int            // requests a second, for each booting address

	PowerInterval time.Duration // between machines that are powered on
	BMCTiming     bmc.Timing    // zero means bmc.DefaultTiming

	WebTLS                  bool // the boot listener speaks HTTPS, with the operator's certificate
	WebCertFile, WebKeyFile string
	KeyRingPath, Passphrase string // a key ring turns signatures on

	// RPCAddress turns Matchbox's gRPC API on. The three files are that API's.
	RPCAddress, CertFile, KeyFile, CAFile string
	RPCHold                               time.Duration

	WebhookURLs []string      // they are told of stage changes and problems
	NoticeEvery time.Duration // how often to check for stalled and silent machines; zero means noticeEvery
	Descriptors int           // how many files it may have open; zero means the process's limit
	// Rehearsal puts ProxyDHCP and TFTP on free ports of loopback, and answers every report at once,
	// so that a caller can tell when nothing more will happen.
	Rehearsal  bool
	AsMatchbox bool // the program was started under that name

	Version string
	Log     *slog.Logger
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?$`)

// isHost reports whether text is empty, a host name, or one particular IP address.
func isHost(text string) bool {
	if ip, err := netip.ParseAddr(text); err == nil {
		return !ip.IsUnspecified() && ip.Zone() == ""
	}
	return text == "" || hostName.MatchString(text)
}

// Check returns an error if the flags are invalid. It opens no port and no store.
func (c *Config) Check() error {
	switch {
	case c.advertised() == nil:
		return errors.New("--advertise-address is not a host; " +
			"write it like 10.0.0.2, boot.example.com:8000 or https://boot.example.com, with no path")
	case !isHost(c.ReplicaAddress):
		return fmt.Errorf("--replica-address: %q is not an IP address or a host name; give one, with no scheme or port",
			c.ReplicaAddress)
	case !isHost(c.movingToHost()) || c.MovingTo != "" && c.movingToHost() == "":
		return fmt.Errorf("--moving-to: %q is not a host; write it like 10.0.0.3, or with another TLS port, 10.0.0.3:9443",
			c.MovingTo)
	case (c.APICertFile == "") != (c.APIKeyFile == ""):
		return errors.New("--api-cert-file and --api-key-file go together; give both")
	case c.NoProxyDHCP && len(c.Interfaces) == 0:
		return errors.New("--no-proxy-dhcp needs --interface, where it leaves TFTP and HTTP on")
	case c.DHCP && (c.NoProxyDHCP || len(c.Interfaces) == 0):
		return errors.New("--dhcp needs --interface, and cannot go with --no-proxy-dhcp")
	case c.PowerInterval < 0 || c.PowerInterval > time.Minute:
		return errors.New("--power-interval is not from 0 to 1m; 0 powers all machines on at once")
	case c.RateLimit < 0:
		return errors.New("--rate-limit cannot be negative; 0 turns it off")
	case c.RPCHold < 0:
		return errors.New("--rpc-hold cannot be negative; 0 turns it off")
	case c.StatePath == "":
		return errors.New("--state-path is empty; name a folder for the database and the keys")
	}
	for i, receiver := range c.WebhookURLs {
		if u, err := url.Parse(receiver); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("--webhook-url: number %d is not a URL; write it like https://hooks.example.com/pilotlight", i+1)
		}
	}
	if len(c.Etcd.Endpoints) > 0 {
		if _, err := c.Etcd.Resolve(); err != nil {
			return err
		}
	}
	return errors.Join(checkFolder("--data-path", c.DataPath, DefaultDataPath),
		checkFolder("--assets-path", c.AssetsPath, DefaultAssetsPath))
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

// DefaultStatePath prefers a state folder that is in use. For a server that replaces Matchbox, it tries to create
// one in the data directory, which is all that Matchbox's service may write to, and all that its container keeps.
func (c *Config) DefaultStatePath() string {
	inner, usual := filepath.Join(c.DataPath, statedir.InnerFolder), statedir.DefaultPath()
	if c.DataPath == "" {
		return usual
	}
	if _, err := os.Stat(inner); err == nil {
		return inner
	}
	if !c.AsMatchbox || (statedir.Folders{State: usual, Keys: usual}).Inspect().Used() {
		return usual
	}
	if err := os.Mkdir(inner, 0o700); err != nil {
		return usual
	}
	_ = os.WriteFile(filepath.Join(inner, ".gitignore"), []byte("*\n"), 0o600) // if this fails, so will the database
	return inner
}

// ImagesPath returns the folder of the image cache.
func (c *Config) ImagesPath() string { return filepath.Join(c.StatePath, statedir.ImagesFolder) }
