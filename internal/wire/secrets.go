package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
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

// ETagOf returns a digest of an object that has no Meta, so writing the same again keeps
// it. It is empty for nil.
func ETagOf(o Object) string {
	if o == nil {
		return ""
	}
	data := encode(o)
	if t, ok := o.(*Template); ok {
		data = []byte(t.Content) // which JSON would change if it is not UTF-8
	}
	return `"` + assets.NewBlob(data).Digest[:32] + `"`
}

func encode(o Object) []byte {
	data, _ := json.Marshal(o) // it came from JSON or YAML
	return data
}

// HasPassword reports whether a reply hides a password of the object's.
func HasPassword(o Object) bool {
	return bytes.Contains(assets.HidePasswords(encode(o)), []byte(assets.HiddenPassword))
}

// WithPasswords returns an object from a reply with the passwords that its URLs have in
// the JSON that original gives. whole is false if some URL is not in there.
func WithPasswords(o Object, original func() []byte) (restored Object, whole bool) {
	if b, ok := o.(*Bundle); ok {
		return b.withPasswords(original)
	}
	data := encode(o)
	if !bytes.Contains(data, []byte(assets.HiddenPassword)) {
		return o, true
	}
	data, whole = assets.RestorePasswords(data, original())
	restored = New(o.Ref().Kind)
	if json.Unmarshal(data, restored) != nil {
		return o, false
	}
	return restored, whole
}

// withPasswords leaves contents and the script alone, as no reply has them.
func (o *Bundle) withPasswords(original func() []byte) (*Bundle, bool) {
	urls := make([]string, len(o.Files))
	for i, f := range o.Files {
		urls[i] = f.URL
	}
	data, _ := json.Marshal(urls) // strings always encode
	if !bytes.Contains(data, []byte(assets.HiddenPassword)) {
		return o, true
	}
	data, whole := assets.RestorePasswords(data, original())
	if json.Unmarshal(data, &urls) != nil {
		return o, false
	}
	restored := *o
	restored.Files = slices.Clone(o.Files)
	for i, url := range urls {
		restored.Files[i].URL = url
	}
	return &restored, whole
}

// WithDigests returns a copy of the bundle in which each digest has gone through change.
func (o *Bundle) WithDigests(change func(digest string) string) *Bundle {
	changed := func(digest string) string {
		if digest == "" {
			return ""
		}
		return change(digest)
	}
	out := *o
	out.ScriptSHA256, out.Files = changed(o.ScriptSHA256), slices.Clone(o.Files)
	for i, f := range o.Files {
		file := &out.Files[i]
		file.SHA256, file.SHA512 = changed(f.SHA256), changed(f.SHA512)
		if f.Tree != nil {
			file.Tree = map[string]assets.Data{}
		}
		for name, data := range f.Tree {
			data.SHA256 = changed(data.SHA256)
			file.Tree[name] = data
		}
	}
	return &out
}
