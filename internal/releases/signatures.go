package releases

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// signers says who signs a system's images. The keys are fetched, because their subkeys and
// revocations change, and are believed only for their fingerprints.
type signers struct {
	keysURL      string
	fingerprints []string
}

var (
	// flatcarSigners has the key that flatcar-install trusts.
	flatcarSigners = signers{
		"https://www.flatcar.org/security/image-signing-key/Flatcar_Image_Signing_Key.asc",
		[]string{"F88CFEDEFF29A5B4D9523864E25D9AED0593B34A"},
	}
	// fedoraSigners has a key for each version of Fedora, from the project distribution-gpg-keys.
	fedoraSigners = signers{"https://fedoraproject.org/fedora.gpg", []string{
		"B0F4950458F69E1150C6C5EDC8AC4916105EF944", // 42
		"C6E7F081CF80E13146676E88829B606631645531", // 43
		"36F612DCF27F7D1A48A835E4DBFCF71C6D9F90A6", // 44
		"4F50A6114CD5C6976A7F1179655A4B02F577861E", // 45
		"D924B10D3E810DABDD8B56B596E7E91491211FCE", // 46
		"B2E766FA50CA6FA2D5ED06FC09D879E09488FB64", // 47
	}}
)

var fingerprintPattern = regexp.MustCompile(`^([0-9A-F]{40}|[0-9A-F]{64})$`)

// cleanFingerprint takes a fingerprint as gpg and web pages show it.
func cleanFingerprint(text string) string {
	return strings.TrimPrefix(strings.ToUpper(strings.Join(strings.Fields(text), "")), "0X")
}

func (q Query) trusts(fingerprint string) bool {
	return slices.Contains(systems[q.System].fingerprints, fingerprint) ||
		slices.ContainsFunc(q.Fingerprints, func(text string) bool { return cleanFingerprint(text) == fingerprint })
}

// CheckSigner refuses an image that was signed by a key which is not pinned.
func (q Query) CheckSigner(image assets.Image, fingerprint string) error {
	if q.trusts(fingerprint) {
		return nil
	}
	return fmt.Errorf("%s is signed by the key %s, which is not pinned for %s; do not boot it, "+
		"unless that project publishes this fingerprint: then pass it as --fingerprint", image, fingerprint, q.System)
}

// keys returns the public keys, once it has seen that one of them is trusted.
func (q Query) keys(ctx context.Context) (data []byte, err error) {
	source := q.Keys
	if source == "" {
		source = systems[q.System].keysURL
	}
	if isURL(source) {
		var text string
		text, err = read(ctx, source)
		data, source = []byte(text), assets.Image{URL: source}.String()
	} else {
		data, err = os.ReadFile(source)
	}
	var keys openpgp.EntityList
	if err == nil {
		keys, err = assets.ReadKeys(data)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the signing keys from %s: %w; give a copy of %s as --keys",
			source, err, systems[q.System].keysURL)
	}
	if !slices.ContainsFunc(keys, func(key *openpgp.Entity) bool { return q.trusts(assets.Fingerprint(key)) }) {
		return nil, fmt.Errorf("%s has no key that is pinned for %s; check --keys, or trust another key with --fingerprint",
			source, q.System)
	}
	return data, nil
}
