package definitions

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Object is a definition of any kind. Its JSON is its body in the API. Once an object is in a
// Set it must not be changed, and its Meta is empty.
type Object interface {
	Ref() Ref
	SetRef(Ref)
	About() *Meta
	// Fields returns a pointer to what an operator writes, which is what a file has and the store keeps.
	Fields() any
	// Check calls fault for each rule that the object breaks on its own.
	Check(fault func(field, message string))
	// Shown returns a copy that has only what the API may show.
	Shown() Object
	// Summary describes a Shown object in one line.
	Summary() string
	// link checks the object's references to others.
	link(*linker)
}

// Meta is what the server says about an object. It is ignored in a request.
type Meta struct {
	ETag string `json:"etag,omitempty" readOnly:"true" doc:"Changes whenever the object does. Send it as If-Match."`
	File string `json:"file,omitempty" readOnly:"true" doc:"The file that defines the object, if the data directory owns it."`
	Owner
}

// About returns the object's Meta.
func (m *Meta) About() *Meta { return m }

// Equal reports whether two objects have the same JSON for their Fields, including the fields that
// the API never shows. Either may be nil.
func Equal(a, b Object) bool {
	if a == nil || b == nil {
		return a == b
	}
	return bytes.Equal(encode(a.Fields()), encode(b.Fields()))
}

func encode(value any) []byte {
	data, _ := json.Marshal(value) // it came from JSON or YAML
	return data
}

// Set is definitions that have each passed their own Check. NewSnapshot says whether they fit together.
type Set map[Ref]Object

// Add puts each object in the set, in place of any with its kind and id.
func (s Set) Add(objects ...Object) {
	for _, o := range objects {
		s[o.Ref()] = o
	}
}

// Refs returns the references of the objects, each after those that it may refer to.
func (s Set) Refs() []Ref { return slices.SortedFunc(maps.Keys(s), Ref.Compare) }

// Count returns the number of objects of a kind.
func (s Set) Count(kind Kind) (n int) {
	for ref := range s {
		if ref.Kind == kind {
			n++
		}
	}
	return n
}

// Digest is the same for two sets that have the same definitions. Replicas of different versions
// compare it, so the first version's kinds are always hashed as it hashed them. A later kind counts
// only where it is present, and only under the key, as it may have a field that no reply may confirm.
func (s Set) Digest(key []byte) string {
	first := map[Kind]map[string]any{KindGroup: {}, KindProfile: {}, KindBootstrap: {}, KindBundle: {}}
	templates, later := map[string]any{}, map[string]any{}
	for ref, o := range s {
		switch {
		case ref.Kind.IsTemplate():
			templates[ref.String()] = o.Fields()
		case first[ref.Kind] != nil:
			first[ref.Kind][ref.ID] = o.Fields()
		default:
			later[ref.Key()] = o.Fields()
		}
	}
	hash := sha256.New()
	all := []any{first[KindGroup], first[KindProfile], first[KindBootstrap], first[KindBundle], templates}
	if len(later) > 0 {
		hash, all = hmac.New(sha256.New, key), append(all, later)
	}
	hash.Write(append(encode(all), '\n'))
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// Count returns a number with its noun, as in "1 file" and "2 files".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
