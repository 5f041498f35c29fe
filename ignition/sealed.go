package ignition

import (
	"archive/tar"
	"bytes"
	"net/url"
	"strconv"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// When a stage fails, Ignition prints its whole config on the console. So the sealed config
// has no secret in its text: it names three files that Ignition fetches from the TLS listener.
// The manifest is one of them because its digests would confirm a guess.
const (
	settingsFile = "config"
	manifestFile = "manifest"
	// archiveFile is a tar of the bundles' small files, named by their digests.
	archiveFile = "staged.tar"
)

// IsSealedFile reports whether SealedFile knows the name.
func IsSealedFile(name string) bool {
	return name == settingsFile || name == manifestFile || name == archiveFile
}

// pointerFragment is the same whoever asks and whenever.
func pointerFragment(server Server, spec int64, labels groups.Labels) *fragment {
	return &fragment{merge: sealedURL(server, labels, strconv.FormatInt(spec, 10)), authority: server.Authority}
}

func sealedURL(server Server, labels groups.Labels, elements ...string) string {
	address, _ := url.JoinPath(server.URL, append([]string{"sealed"}, elements...)...)
	return address + "?" + labels.Query()
}

// Sealed returns the config that a machine's pointer leads to, in spec 2 or 3.
func Sealed(req Request, spec int64) ([]byte, error) {
	f := agentFragment(req)
	for _, name := range []string{settingsFile, manifestFile, archiveFile} {
		f.files = append(f.files, file{path: assets.NodeDir + "/" + name, mode: 0o600, url: sealedURL(req.Server, req.Labels, "files", name)})
	}
	return f.encode(spec)
}

// SealedFile returns the contents of one of the files that the sealed config names.
func SealedFile(req Request, name, ticket string) ([]byte, error) {
	switch name {
	case settingsFile:
		return nodeSettings(req, ticket), nil
	case manifestFile:
		return req.Plan.Manifest.Text(), nil
	}
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for digest, data := range staged(req) {
		if err := archive.WriteHeader(&tar.Header{Name: digest, Mode: 0o600, Size: int64(len(data))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}

// Unsealed returns the sealed config with its files in place, for people to read.
func Unsealed(req Request, spec int64, ticket string) ([]byte, error) {
	return nodeFragment(req, ticket).encode(spec)
}
