package api

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// A plain digest lets its reader confirm a guess at a secret. A token that may write can
// get any bundle anyway, so it is shown plain digests, and a read-only one keyed digests.

func (s *server) addDigests() {
	route(s, "POST /digests", "key-digests", "Give the keyed form of each digest, as a read-only token sees it",
		func(_ context.Context, in *struct{ Body wire.Digests }) (*reply[wire.Digests], error) {
			keyed := make([]string, len(in.Body.Digests))
			for i, digest := range in.Body.Digests {
				keyed[i] = s.keyed(digest)
			}
			return replyWith(wire.Digests{Digests: keyed}, nil)
		})
}

func (s *server) keyed(digest string) string {
	mac := hmac.New(sha256.New, s.DigestKey)
	mac.Write([]byte(digest))
	return wire.KeyedPrefix + hex.EncodeToString(mac.Sum(nil)[:16])
}

// shown returns a definition as the caller may see it. It may change the object's Meta.
func (s *server) shown(ctx context.Context, o definitions.Object) definitions.Object {
	if !callerOf(ctx).ReadOnly {
		return o
	}
	if bundle, ok := o.(*definitions.Bundle); ok {
		o = bundle.WithDigests(s.keyed)
	}
	if o.Ref().Kind.IsSecret() || wire.HasPassword(o) {
		o.About().ETag = `"` + s.keyed(o.About().ETag) + `"`
	}
	return o
}

// shownImages leaves a profile's images as they are, since anyone may fetch those.
func (s *server) shownImages(ctx context.Context, images []wire.CachedImage) []wire.CachedImage {
	isProfile := func(ref definitions.Ref) bool { return ref.Kind == definitions.KindProfile }
	for i := range images {
		image := &images[i]
		if callerOf(ctx).ReadOnly && !slices.ContainsFunc(image.UsedBy, isProfile) {
			image.Digest, image.Problem = s.keyed(image.Digest), wholeDigest.ReplaceAllString(image.Problem, hiddenDigest)
		}
	}
	return images
}

// keyPreview keys the digests of a preview's manifest. Its configs name files by digest
// too, and also repeat the caller's labels. So every digest there is hidden: to key them, or
// to hide only the true ones, would tell a caller whose label contains a guess whether it is right.
func (s *server) keyPreview(p *wire.Preview) {
	if p.Revision == "" {
		return
	}
	p.Revision = s.keyed(p.Revision)
	p.Files = wholeDigest.ReplaceAllStringFunc(p.Files, s.keyed)
	p.Ignition = digestInConfig.ReplaceAll(p.Ignition, []byte("${1}hidden"))
	p.Installer = digestInConfig.ReplaceAll(p.Installer, []byte("${1}hidden"))
	p.Sealed = digestInConfig.ReplaceAll(p.Sealed, []byte("${1}hidden"))
}

const hiddenDigest = "(a digest)"

var (
	wholeDigest = regexp.MustCompile(`[0-9a-f]{64,}`)
	// digestInConfig may follow a tab, as a data URL spells it.
	digestInConfig = regexp.MustCompile(`(%09)?[0-9a-f]{64,}`)
	// shortDigest is the beginning of one, as messages give it.
	shortDigest = regexp.MustCompile(`\b(revision|replaces|upload|contents) [0-9a-f]{12}\b`)
	// digestField is a field that is one digest.
	digestField = regexp.MustCompile(`("(?:revision|directory)":")([0-9a-f]+)(")`)
	// measuredField ends in the beginning of a file's digest.
	measuredField = regexp.MustCompile(`("(?:want|found)":"(?:[^"\\]|\\.)* )([0-9a-f]{12})(")`)
)

// keysItsOwnDigests reports whether a route's handler knows which of its digests are
// public. Every other route's reply goes through keyJSON, so a new one leaks nothing.
func keysItsOwnDigests(route string) bool {
	collection := strings.TrimSuffix(route, "/:id")
	if route == sessionsPath || route == linksPath { // their secrets look like digests
		return true
	}
	isRouteOf := func(kind definitions.Kind) bool { return wire.Collection(kind) == collection }
	return slices.ContainsFunc(definitions.Kinds(), isRouteOf) || route == "/images" ||
		strings.HasPrefix(route, "/assets") || strings.HasPrefix(route, "/openapi") || strings.HasSuffix(route, "/explain")
}

// keyJSON keys the fields of a reply that are digests, and hides the digests in its messages
// and logs. A node chooses what it measured, so that is keyed for one resource only.
func (s *server) keyJSON(resource string, data []byte) []byte {
	key := func(pattern *regexp.Regexp, keyed func(digest string) string) {
		data = pattern.ReplaceAllFunc(data, func(match []byte) []byte {
			parts := pattern.FindSubmatch(match)
			return slices.Concat(parts[1], []byte(keyed(string(parts[2]))), parts[3])
		})
	}
	key(digestField, s.keyed)
	key(measuredField, func(digest string) string {
		return s.keyed(resource + " " + digest)[:len(wire.KeyedPrefix)+len(digest)]
	})
	data = shortDigest.ReplaceAll(data, []byte("$1 "+hiddenDigest))
	return wholeDigest.ReplaceAll(data, []byte(hiddenDigest))
}
