package assets

import (
	"cmp"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// Image is a file that is published at a URL, and pinned by one digest.
type Image struct {
	URL    string `json:"url"`
	SHA256 string `json:"sha256,omitempty"`
	SHA512 string `json:"sha512,omitempty"`
}

// Digest returns the image's digest, whose length tells its kind. It is the
// image's name in a Cache.
func (i Image) Digest() string { return strings.ToLower(cmp.Or(i.SHA256, i.SHA512)) }

// IsPlaceholder reports whether the digest is nearly all zeros, as in a profile that has yet to be pinned.
func (i Image) IsPlaceholder() bool { return len(strings.TrimLeft(i.Digest(), "0")) == 1 }

// PinAdvice completes a sentence about a profile's images, one of which IsPlaceholder.
const PinAdvice = "have placeholders for digests, so no machine can boot yet; " +
	"run pilotlight assets pull SYSTEM CHANNEL --pin FILE, with the profile's file"

func isHex(text string, bytes int) bool {
	return len(text) == 2*bytes && strings.Trim(text, "0123456789abcdef") == ""
}

// newHash returns nil for what is not a digest.
func newHash(digest string) hash.Hash {
	switch {
	case isHex(digest, sha256.Size):
		return sha256.New()
	case isHex(digest, sha512.Size):
		return sha512.New()
	}
	return nil
}

// Check calls fault for everything that is wrong with the image.
func (i Image) Check(fault func(field, message string)) {
	u, err := url.Parse(i.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(i.URL, " ") {
		fault("url", "is not a URL that begins with https:// or http://; "+
			"a local file goes in the assets folder, or is a bundle's source")
	}
	const wrongLength = "has %d characters; write the %d hex digits that %ssum prints, or %d under %s"
	switch {
	case (i.SHA256 == "") == (i.SHA512 == ""):
		fault("sha256", "or else sha512 must be given, and not both; no download is served unchecked")
	case i.SHA256 != "" && !isHex(i.Digest(), sha256.Size):
		fault("sha256", fmt.Sprintf(wrongLength, len(i.SHA256), 64, "sha256", 128, "sha512"))
	case i.SHA512 != "" && !isHex(i.Digest(), sha512.Size):
		fault("sha512", fmt.Sprintf(wrongLength, len(i.SHA512), 128, "sha512", 64, "sha256"))
	}
}

// String returns the URL without a password or a query, which may contain a secret.
func (i Image) String() string {
	u, err := url.Parse(i.URL)
	if err != nil {
		return "an image"
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// Path returns where the boot listener serves the image. It ends in the file's
// own name, with unsafe characters replaced, because a kernel knows its initrd by it.
func (i Image) Path() string {
	name := strings.Trim(unsafeInName.ReplaceAllString(path.Base(i.String()), "_"), ".")
	return "/images/" + i.Digest() + "/" + cmp.Or(name[max(0, len(name)-100):], "image")
}
