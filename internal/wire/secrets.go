package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// KeyedPrefix begins a digest that was made with a key of the server's. It changes when
// the contents do, and confirms no guess at them.
const KeyedPrefix = "keyed:"

// IsKeyed reports whether a digest or an ETag is keyed.
func IsKeyed(digest string) bool { return strings.HasPrefix(strings.Trim(digest, `"`), KeyedPrefix) }

// Digests is a list of plain digests in a request, and of their keyed forms in the reply.
type Digests struct {
	Digests []string `json:"digests"`
}

// ETagOf returns the ETag of a Shown object whose Meta is empty, or "" for nil. It is a digest, so
// writing the same object again keeps it.
func ETagOf(o definitions.Object) string {
	if o == nil {
		return ""
	}
	data := encode(o)
	if t, ok := o.(*definitions.Template); ok {
		data = []byte(t.Content) // which JSON would change if it is not UTF-8
	}
	return `"` + assets.NewBlob(data).Digest[:32] + `"`
}

func encode(o definitions.Object) []byte {
	data, _ := json.Marshal(o) // it came from JSON or YAML
	return data
}

// HasPassword reports whether a reply hides a password of the object's.
func HasPassword(o definitions.Object) bool {
	return bytes.Contains(assets.HidePasswords(encode(o)), []byte(assets.HiddenPassword))
}

// WithPasswords puts the hidden passwords back in an object from a reply. It finds each URL in the
// JSON that original returns, and complete is false if one is not there.
func WithPasswords(o definitions.Object, original func() []byte) (restored definitions.Object, complete bool) {
	if b, ok := o.(*definitions.Bundle); ok {
		return bundleWithPasswords(b, original)
	}
	data := encode(o)
	if !bytes.Contains(data, []byte(assets.HiddenPassword)) {
		return o, true
	}
	data, complete = assets.RestorePasswords(data, original())
	restored = o.Ref().Kind.New()
	if json.Unmarshal(data, restored) != nil {
		return o, false
	}
	return restored, complete
}

// bundleWithPasswords leaves the contents and the script alone, as no reply has them.
func bundleWithPasswords(o *definitions.Bundle, original func() []byte) (*definitions.Bundle, bool) {
	urls := make([]string, len(o.Files))
	for i, f := range o.Files {
		urls[i] = f.URL
	}
	data, _ := json.Marshal(urls) // strings always encode
	if !bytes.Contains(data, []byte(assets.HiddenPassword)) {
		return o, true
	}
	data, complete := assets.RestorePasswords(data, original())
	if json.Unmarshal(data, &urls) != nil {
		return o, false
	}
	restored := *o
	restored.Files = slices.Clone(o.Files)
	for i, url := range urls {
		restored.Files[i].URL = url
	}
	return &restored, complete
}
