package ignition

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/url"
	"strings"

	"github.com/coreos/go-semver/semver"
)

// fragment is a config of our own, in terms that both specs can express.
type fragment struct {
	folders []string // made 0700
	files   []file
	units   []unit
	// merge is the URL of a further config.
	merge string
	// authority is the PEM certificate to trust for our URLs, and noProxy has their hosts.
	authority []byte
	noProxy   []string
}

type file struct {
	path     string
	mode     int
	contents []byte
	// url takes the place of contents.
	url string
}

type unit struct {
	Name     string `json:"name"`
	Contents string `json:"contents"`
	Enabled  bool   `json:"enabled,omitempty"`
	// Enable is spec 2.0's name for Enabled, which every 2.x still reads.
	Enable bool `json:"enable,omitempty"`
}

type wireConfig struct {
	Ignition wireIgnition `json:"ignition"`
	Storage  struct {
		Directories []wireNode `json:"directories,omitempty"`
		Files       []wireNode `json:"files,omitempty"`
	} `json:"storage,omitzero"`
	Systemd struct {
		Units []unit `json:"units,omitempty"`
	} `json:"systemd,omitzero"`
}

type wireIgnition struct {
	Version string `json:"version"`
	Config  struct {
		// An entry may be the user's, with fields that we do not know.
		Merge   []json.RawMessage `json:"merge,omitempty"`
		Append  []json.RawMessage `json:"append,omitempty"`
		Replace source            `json:"replace,omitzero"`
	} `json:"config,omitzero"`
	Proxy struct {
		NoProxy []string `json:"noProxy"`
	} `json:"proxy,omitzero"`
	Security struct {
		TLS struct {
			Authorities []source `json:"certificateAuthorities"`
		} `json:"tls"`
	} `json:"security,omitzero"`
}

type wireNode struct {
	Filesystem string `json:"filesystem,omitempty"`
	Path       string `json:"path"`
	Mode       int    `json:"mode"`
	Overwrite  bool   `json:"overwrite,omitempty"`
	Contents   source `json:"contents,omitzero"`
}

type source struct {
	Source string `json:"source"`
}

// entryFor returns the entry that merges the config at a URL.
func entryFor(address string) json.RawMessage {
	entry, _ := marshal(source{address}) // a string cannot fail
	return entry
}

// merges sets the entries, under the name that the version has for them.
func (i *wireIgnition) merges(version semver.Version, entries ...json.RawMessage) {
	if version.Major == 2 {
		i.Config.Append = entries
	} else {
		i.Config.Merge = entries
	}
}

func mergeKey(version semver.Version) string {
	if version.Major == 2 {
		return "append"
	}
	return "merge"
}

func firstWithProxy(spec int64) semver.Version {
	if spec == 2 {
		return semver.Version{Major: 2, Minor: 4}
	}
	return semver.Version{Major: 3, Minor: 1}
}

// encode writes the fragment in the oldest version of a spec that can express it,
// so that it asks no more of the client than the user's config does.
func (f *fragment) encode(spec int64) ([]byte, error) {
	var c wireConfig
	version, filesystem := semver.Version{Major: spec}, ""
	if spec == 2 {
		filesystem = "root"
	}
	if f.merge != "" {
		c.Ignition.merges(version, entryFor(f.merge))
	}
	if f.authority != nil {
		c.Ignition.Security.TLS.Authorities = []source{{dataURL(f.authority)}}
		if spec == 2 {
			version.Minor = 2 // the first that can name an authority
		}
	}
	if c.Ignition.Proxy.NoProxy = f.noProxy; f.noProxy != nil {
		version = firstWithProxy(spec)
	}
	for _, path := range f.folders {
		if spec == 2 {
			version.Minor = max(version.Minor, 1) // the first that has directories
		}
		c.Storage.Directories = append(c.Storage.Directories, wireNode{Filesystem: filesystem, Path: path, Mode: 0o700})
	}
	for _, file := range f.files {
		contents := source{cmp.Or(file.url, dataURL(file.contents))}
		c.Storage.Files = append(c.Storage.Files, wireNode{filesystem, file.path, file.mode, spec == 3, contents})
	}
	for _, u := range f.units {
		if spec == 2 {
			u.Enable, u.Enabled = u.Enabled, false
		}
		c.Systemd.Units = append(c.Systemd.Units, u)
	}
	c.Ignition.Version = version.String()
	return marshal(c)
}

// gap stands for a data URL while the rest of a config is encoded. No text of a user's can have it.
var gap = rand.Text()

// write is encode for a fragment that is not used again. The data URLs that all machines share go
// straight to the writer, as nothing in them needs an escape in JSON.
func (f *fragment) write(w io.Writer, spec int64) error {
	var shared []string
	for i, file := range f.files {
		if strings.HasPrefix(file.url, "data:") {
			shared, f.files[i].url = append(shared, file.url), gap
		}
	}
	rest, err := f.encode(spec)
	if err != nil {
		return err
	}
	for _, source := range append(shared, "") {
		var part []byte
		part, rest, _ = bytes.Cut(rest, []byte(gap))
		if _, err := w.Write(part); err != nil {
			return err
		}
		if _, err := io.WriteString(w, source); err != nil {
			return err
		}
	}
	return nil
}

// dataURL uses percent escapes, not base64: the API hides digests from a read-only
// token by searching a config's text for them, and base64 would evade that.
// The escaping is net/url's, because dataurl.Escape makes a sealed config cost four times the CPU.
func dataURL(data []byte) string { return "data:," + url.PathEscape(string(data)) }

// marshal is json.Marshal without the escapes for HTML.
func marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	err := writeJSON(&out, v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

func writeJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}
