package ignition

import (
	"archive/tar"
	"fmt"
	"io"
	"net/url"
	"strconv"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// When a stage fails, Ignition prints its whole config on the console. So the sealed config
// has no secret in its text: it names three files that Ignition fetches from the TLS listener.
// The manifest is one of them because its digests would confirm a guess. They are the last of
// all files, so that a boot which fails has seldom been given them. Under release: tpm there is no
// ticket, and the other two are empty: the agent fetches all that once it has proved its TPM.
const (
	settingsFile = "config"
	manifestFile = "manifest"
	// archiveFile is a tar of the bundles' small files, named by their digests.
	archiveFile = "staged.tar"
)

// IsSealedFile reports whether WriteSealedFile knows the name.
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

// WriteSealed writes the config that a machine's pointer leads to, in spec 2 or 3. It makes no copy of the
// agent's scripts, as a thousand machines may be fetching them.
func WriteSealed(w io.Writer, req Request, spec int64) error {
	f := agentFragment(req)
	f.addMark(req, firstFile, lifecycle.Writing)
	for _, name := range []string{settingsFile, manifestFile, archiveFile} {
		source := sealedURL(req.Server, req.Labels, "files", name)
		f.files = append(f.files, file{path: lastFolder + name, mode: 0o600, url: source})
	}
	return f.write(w, spec)
}

// WriteSealedFile writes one of the files that the sealed config names. It streams the bundles, so
// that the server keeps no copy for each booting machine.
func WriteSealedFile(w io.Writer, req Request, name string, release lifecycle.Release) (err error) {
	switch {
	case name == settingsFile:
		_, err = w.Write(nodeSettings(req, release))
	case !req.carriesBundles():
	case name == manifestFile:
		err = req.Plan.Manifest.WriteText(w)
	case name == archiveFile:
		err = writeArchive(w, req)
	default:
		err = fmt.Errorf("a sealed config has no file %q", name)
	}
	return err
}

func (req Request) carriesBundles() bool { return req.Plan.Group.Policy() != groups.ReleaseTPM }

func nodeSettings(req Request, release lifecycle.Release) []byte {
	if req.carriesBundles() {
		return settings(req, "ticket", release.Ticket)
	}
	return settings(req, "attempt", strconv.Itoa(release.Attempt))
}

func writeArchive(w io.Writer, req Request) error {
	archive := tar.NewWriter(w)
	for digest, data := range staged(req) {
		if err := archive.WriteHeader(&tar.Header{Name: digest, Mode: 0o600, Size: int64(len(data))}); err != nil {
			return err
		}
		if _, err := archive.Write(data); err != nil {
			return err
		}
	}
	return archive.Close()
}

// Unsealed returns the sealed config with its files in place, for people to read.
func Unsealed(req Request, spec int64, ticket string) ([]byte, error) {
	f := agentFragment(req)
	f.add(settingsFile, nodeSettings(req, lifecycle.Release{Ticket: ticket, Attempt: 1}))
	if !req.carriesBundles() {
		return f.encode(spec)
	}
	f.add(manifestFile, req.Plan.Manifest.Text())
	for digest, data := range staged(req) {
		f.add("staged/"+digest, data)
	}
	return f.encode(spec)
}
