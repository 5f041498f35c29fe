package sim

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/vincent-petithory/dataurl"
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

func (r resource) inline() (data []byte, found bool, err error) {
	if !strings.HasPrefix(r.Source, "data:") {
		return nil, false, nil
	}
	decoded, err := dataurl.DecodeString(r.Source)
	if err != nil {
		return nil, true, err
	}
	if r.Compression != "gzip" {
		return decoded.Data, true, nil
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(decoded.Data))
	if err == nil {
		data, err = io.ReadAll(unpacked)
	}
	return data, true, err
}

// Ignite applies the config at a URL, without a boot, and returns the files that it wrote.
func (m *Machine) Ignite(ctx context.Context, source *url.URL) (map[string]string, error) {
	m.server = source
	config, err := m.fetchOurs(ctx, source.String())
	if err != nil {
		return nil, err
	}
	err = m.ignite(ctx, config)
	return m.system.files, err
}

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
		pem, _, _ := authority.inline() // an unreadable one is not trusted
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
		if strings.HasPrefix(f.Path, nodeDir+"last/") { // the agent moves these
			f.Path = nodeDir + path.Base(f.Path)
		}
		m.system.files[f.Path] = string(data)
		if f.Path == nodeDir+"staged.tar" {
			m.system.unpack(data)
		}
	}
	for _, unit := range c.Systemd.Units {
		m.system.files[unit.Name] = unit.Contents
	}
	children := c.Ignition.Config
	for _, child := range append(slices.Concat(children.Merge, children.Append), children.Replace) {
		text, found, err := child.inline()
		target, _ := url.Parse(child.Source)
		switch {
		case found || child.Source == "" || target == nil:
		case m.isSealed(target):
			text, err = m.request(ctx, http.MethodGet, child.Source, "")
			if err == nil {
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

// unpack stages an archive's files, as the agent does. What it cannot read is fetched later.
func (s *system) unpack(data []byte) {
	archive := tar.NewReader(bytes.NewReader(data))
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		content, _ := io.ReadAll(archive)
		s.files[nodeDir+"staged/"+header.Name] = string(content)
	}
}

func (m *Machine) isSealed(target *url.URL) bool {
	return target != nil && strings.HasPrefix(target.Path, "/sealed/") &&
		(target.Hostname() == m.server.Hostname() || m.Network.Around != nil)
}

// Field returns a value from lines of "name<tab>value", or "".
func Field(lines, name string) string {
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
	return Field(s.files[nodeDir+"config"], name)
}

func (s *system) isInstaller() bool { return s.setting("profile") != "" }

var configURL = regexp.MustCompile(`https?://[^\s"'/]+/ignition\?[^\s"'$\\]+([\s"']|$)`)

// otherConfig looks for the URL of the config that an installer writes to the disk.
func (s *system) otherConfig(args []string, own string) string {
	texts := slices.Clone(args)
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		texts = append(texts, s.files[name])
	}
	for _, found := range configURL.FindAllString(strings.Join(texts, "\n"), -1) {
		found = strings.TrimRight(found, " \t\n\"'")
		if found != own {
			return found
		}
	}
	return ""
}
