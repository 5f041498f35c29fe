// Package releases finds the current version of Flatcar or Fedora CoreOS, and the
// digests that the project has published for its images.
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
}

type system struct {
	channels []string
	resolve  func(context.Context, Query) (*profiles.Profile, error)
}

var systems = map[string]system{
	"flatcar":       {[]string{"stable", "beta", "alpha", "lts"}, flatcar},
	"fedora-coreos": {[]string{"stable", "testing", "next"}, fedoraCoreOS},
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
	case q.Mirror != "" && !strings.HasPrefix(q.Mirror, "https://") && !strings.HasPrefix(q.Mirror, "http://"):
		return errors.New("--mirror is not a URL; begin it with https://")
	}
	return nil
}

func (q Query) arm() bool { return q.Arch == "arm64" || q.Arch == "aarch64" }

func (q Query) site(own string) string { return strings.TrimSuffix(cmp.Or(q.Mirror, own), "/") }

// Resolve returns a profile that boots the channel's current version, pinned by digest.
func Resolve(ctx context.Context, q Query) (*profiles.Profile, error) {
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
	return p, err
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
