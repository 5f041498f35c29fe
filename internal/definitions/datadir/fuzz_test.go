package datadir

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// FuzzDecode wants each fault on one line, and what is accepted to mean the same
// once it has been written as JSON and read again.
func FuzzDecode(f *testing.F) {
	for _, text := range cluster() {
		f.Add([]byte(text), false)
	}
	f.Add([]byte(nodeJSON), true)
	f.Add([]byte(inUTF16(binary.LittleEndian, "\ufeff"+nodeYAML)), false)
	f.Add([]byte("profile: &p p\nmetadata: {a: &a {b: [1.0, ~, *p, !!int '3']}, c: {<<: *a}}"), false)
	f.Add([]byte("files:\n- {path: /a, mode: 0644, tree: {b: {content: c}}}\nscript: |\n  true\n"), false)
	f.Fuzz(func(t *testing.T, data []byte, isJSON bool) {
		for _, kind := range []definitions.Kind{definitions.KindGroup, definitions.KindProfile, definitions.KindBundle, definitions.KindBootstrap} {
			ref := kind.Ref("id")
			doc := decodeDocument(ref, data, isJSON)
			for _, fault := range doc.faults {
				if fault.Ref != ref || fault.Message == "" || fault.Line < 0 || strings.ContainsAny(fault.String(), "\r\n") {
					t.Fatalf("malformed fault %#v", fault)
				}
			}
			if doc.faults.Err() != nil {
				continue
			}
			written, err := json.Marshal(doc.object)
			must(t, err)
			again := decodeDocument(ref, written, true)
			rewritten, err := json.Marshal(again.object)
			must(t, err)
			if again.faults.Err() != nil || string(rewritten) != string(written) {
				t.Fatalf("%s is read as %s, with faults %v", written, rewritten, again.faults)
			}
		}
	})
}
