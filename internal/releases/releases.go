// Package releases finds the current version of Flatcar or Fedora CoreOS, and the
// digests and signatures that the project has published for its images.
package releases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

const (
	maxMetadata = 16 << 20
	checkMirror = "; check --mirror, and that no portal answers in its place"
)

// Query names a channel of an operating system.
type Query struct {
	System, Channel string
	// Arch is amd64 or arm64, in either project's spelling.
	Arch string
	// Mirror, if set, takes the place of the project's own site.
	Mirror string
	// Keys, if set, is a file or URL that takes the place of the project's public keys.
	Keys string
	// Fingerprints are trusted beside the pinned ones.
	Fingerprints []string
	// Disk asks for the image that an installer writes too.
	Disk bool
}

// Release is a version of a system, whose signatures are still to be checked.
type Release struct {
	// Profile boots it, with its images pinned by digest.
	Profile *profiles.Profile
	// Signatures has one for each of those images, by name. Keys are the public keys to check them with.
	Signatures map[string][]byte
	Keys       []byte
}

type system struct {
	channels []string
	resolve  func(context.Context, Query) (*profiles.Profile, error)
	signers
	// images names those of its network boot.
	images []string
}

var systems = map[string]system{
	"flatcar": {[]string{"stable", "beta", "alpha", "lts"}, flatcar, flatcarSigners, []string{"kernel", "initrd"}},
	"fedora-coreos": {[]string{"stable", "testing", "next"}, fedoraCoreOS, fedoraSigners,
		[]string{"kernel", "initrd", "rootfs"}},
}

// Check says what is wrong with a query, before anything is fetched.
func (q Query) Check() error {
	switch s, known := systems[q.System]; {
	case !known:
		return fmt.Errorf("%q is not a system that can be pulled; write flatcar or fedora-coreos", q.System)
	case !slices.Contains(s.channels, q.Channel):
		return fmt.Errorf("name a channel of %s: %s", q.System, strings.Join(s.channels, ", "))
	case !q.arm() && q.Arch != "amd64" && q.Arch != "x86_64":
		return fmt.Errorf("--arch: %q is not an architecture; write amd64 or arm64", q.Arch)
	case q.Mirror != "" && !isURL(q.Mirror):
		return errors.New("--mirror is not a URL; begin it with https://")
	}
	for _, text := range q.Fingerprints {
		if !fingerprintPattern.MatchString(cleanFingerprint(text)) {
			return fmt.Errorf("--fingerprint: %q is not one; write all 40 hex digits that gpg --show-keys prints", text)
		}
	}
	return nil
}

func isURL(text string) bool {
	return strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "http://")
}

func (q Query) arm() bool { return q.Arch == "arm64" || q.Arch == "aarch64" }

func (q Query) site(own string) string { return strings.TrimSuffix(cmp.Or(q.Mirror, own), "/") }

// Resolve returns the channel's current version.
func Resolve(ctx context.Context, q Query) (*Release, error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	p, err := systems[q.System].resolve(ctx, q)
	if err != nil {
		return nil, err
	}
	p.Check(func(field, message string) {
		err = errors.Join(err, fmt.Errorf("what is published for %s %s cannot be used: %s %s",
			q.System, q.Channel, field, message))
	})
	if err != nil {
		return nil, err
	}
	release := &Release{Profile: p, Signatures: map[string][]byte{}}
	for name, image := range p.Images {
		signature, err := read(ctx, image.URL+".sig") // as both projects name it
		if err != nil {
			return nil, fmt.Errorf("no image is used without its signature: %w", err)
		}
		release.Signatures[name] = []byte(signature)
	}
	release.Keys, err = q.keys(ctx)
	return release, err
}

// version matches what may go into a URL and a profile's name.
var version = regexp.MustCompile(`^[0-9][0-9A-Za-z.+-]{0,63}$`)

// configArgs returns the arguments that both systems need, with the one for a first boot.
func configArgs(firstBoot ...string) []string {
	return append(firstBoot, "ignition.config.url="+profiles.URLVariable+"/ignition?uuid=${uuid}&mac=${netX/mac:hexhyp}")
}

// read fetches metadata. The digests in it are only as good as the connection, so
// one that began with TLS may not be redirected to plain HTTP.
func read(ctx context.Context, url string) (string, error) {
	client := &http.Client{Timeout: time.Minute, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if before[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errors.New("it redirects to plain HTTP")
		} else if len(before) >= 10 {
			return errors.New("it redirects too many times")
		}
		return nil
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("%w; check this host's network and HTTPS_PROXY, or pass --mirror", err)
	}
	defer response.Body.Close()
	shown := assets.Image{URL: url} // which prints without a password
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %d; check the channel, --arch and --mirror", shown, response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMetadata))
	if err != nil {
		return "", fmt.Errorf("read %s: %w", shown, err)
	}
	return string(body), nil
}
