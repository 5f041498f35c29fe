package sim

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const nodeDir = "/var/lib/pilotlight/"

// system is what Ignition has made of a machine.
type system struct {
	files map[string]string // by path; units by name
	roots *x509.CertPool
}

type resource struct{ Source, Compression string }

// config has the fields of specs 2 and 3 that lead to the node's files.
type config struct {
	Ignition struct {
		Version string
		Config  struct {
			Merge, Append []resource
			Replace       resource
		}
		Security struct {
			TLS struct{ CertificateAuthorities []resource }
		}
	}
	Storage struct {
		Files []struct {
			Path     string
			Contents resource
		}
	}
	Systemd struct {
		Units []struct{ Name, Contents string }
	}
}

// inline returns the contents of a data: URL.
func (r resource) inline() (data []byte, found bool, err error) {
	header, text, _ := strings.Cut(r.Source, ",")
	switch {
	case !strings.HasPrefix(header, "data:"):
		return nil, false, nil
	case strings.HasSuffix(header, ";base64"):
		data, err = base64.StdEncoding.DecodeString(text)
	default:
		text, err = url.PathUnescape(text)
		data = []byte(text)
	}
	if err == nil && r.Compression == "gzip" {
		var unpacked io.Reader
		if unpacked, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(unpacked)
		}
	}
	return data, true, err
}

// ignite gives the machine a new system.
func (m *Machine) ignite(ctx context.Context, text []byte) error {
	m.system = &system{files: map[string]string{}, roots: x509.NewCertPool()}
	m.did("config")
	return m.apply(ctx, text, 0)
}

func (m *Machine) apply(ctx context.Context, text []byte, depth int) error {
	var c config
	if json.Unmarshal(text, &c) != nil || c.Ignition.Version == "" || depth > 8 {
		return errors.New("it is served something that is not an Ignition config")
	}
	for _, authority := range c.Ignition.Security.TLS.CertificateAuthorities {
		pem, _, _ := authority.inline() // one that cannot be read vouches for nothing
		m.system.roots.AppendCertsFromPEM(pem)
	}
	for _, f := range c.Storage.Files {
		data, _, err := f.Contents.inline()
		if target, _ := url.Parse(f.Contents.Source); err == nil && m.isSealed(target) {
			if data, err = m.request(ctx, http.MethodGet, f.Contents.Source, ""); err != nil {
				return err
			}
		}
		if err != nil {
			return fmt.Errorf("the contents of %s cannot be decoded: %w", f.Path, err)
		}
		m.system.files[f.Path] = string(data)
	}
	for _, unit := range c.Systemd.Units {
		m.system.files[unit.Name] = unit.Contents
	}
	for _, child := range append(slices.Concat(c.Ignition.Config.Merge, c.Ignition.Config.Append), c.Ignition.Config.Replace) {
		text, found, err := child.inline()
		target, _ := url.Parse(child.Source)
		switch {
		case found || child.Source == "" || target == nil:
		case m.isSealed(target):
			if text, err = m.request(ctx, http.MethodGet, child.Source, ""); err == nil {
				m.did("sealed config")
			}
		case target.Host == m.server.Host && target.Path == "/ignition":
			text, err = m.fetchOurs(ctx, child.Source)
		default:
			m.Notes = append(m.Notes, "the config that it merges from "+target.Host+" is not fetched")
		}
		if err == nil && text != nil {
			err = m.apply(ctx, text, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) isSealed(target *url.URL) bool {
	return target != nil && (target.Hostname() == m.server.Hostname() || m.Network.Around != nil) && strings.HasPrefix(target.Path, "/sealed/")
}

// field reads lines of a name, a tab and a value.
func field(lines, name string) string {
	for line := range strings.Lines(lines) {
		if value, found := strings.CutPrefix(line, name+"\t"); found {
			return strings.TrimSuffix(value, "\n")
		}
	}
	return ""
}

func (s *system) setting(name string) string {
	if s == nil {
		return ""
	}
	return field(s.files[nodeDir+"config"], name)
}

func (s *system) isInstaller() bool { return s.setting("profile") != "" }

var configURL = regexp.MustCompile(`https?://[^\s"'/]+/ignition\?[^\s"'$\\]+([\s"']|$)`)

// otherConfig looks for the URL of the config that an installer writes to the disk.
func (s *system) otherConfig(args []string, own string) string {
	texts := slices.Clone(args)
	for _, path := range slices.Sorted(maps.Keys(s.files)) {
		texts = append(texts, s.files[path])
	}
	for _, found := range configURL.FindAllString(strings.Join(texts, "\n"), -1) {
		if found = strings.TrimRight(found, " \t\n\"'"); found != own {
			return found
		}
	}
	return ""
}
