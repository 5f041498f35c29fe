package datadir

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// inMatchboxStyle reports whether a file is laid out as Matchbox writes one: with
// tabs, its id first, and no line end after the last brace.
func inMatchboxStyle(data []byte) bool {
	return bytes.HasPrefix(data, []byte("{\n\t\"id\": ")) && bytes.HasSuffix(data, []byte("\n}"))
}

// WrittenByMatchbox reports whether a group's or a profile's file seems to have
// come through Matchbox's API.
func (s *Set) WrittenByMatchbox(ref definitions.Ref) bool { return s.documents[ref].byMatchbox }

// Digest returns the SHA-256 of the file that defines ref.
func (s *Set) Digest(ref definitions.Ref) string { return hex.EncodeToString(s.documents[ref].sum[:]) }

// AsWritten returns a definition, or nil. A template has the line ends that its file has.
func (s *Set) AsWritten(ref definitions.Ref) definitions.Object {
	if doc := s.documents[ref]; doc != nil && doc.written != "" {
		return &definitions.Template{Kind: ref.Kind, ID: ref.ID, Content: doc.written}
	}
	return s.Objects[ref]
}

// Without returns the set without those files that still have the given digests.
// One warning says that they are there.
func (s *Set) Without(digests map[definitions.Ref]string) *Set {
	if len(digests) == 0 {
		return s
	}
	rest := *s
	rest.documents, rest.Objects = maps.Clone(s.documents), maps.Clone(s.Objects)
	dropped := maps.Clone(s.unread)
	for ref, digest := range digests {
		if s.documents[ref] == nil || s.Digest(ref) != digest {
			continue
		}
		dropped[printable(s.documents[ref].file)] = true
		delete(rest.documents, ref)
		delete(rest.Objects, ref)
	}
	rest.unread = dropped
	rest.Faults = slices.DeleteFunc(slices.Clone(s.Faults), func(f definitions.Fault) bool { return dropped[f.File] })
	if files := slices.Sorted(maps.Keys(dropped)); len(files) > 0 {
		others := ""
		if len(files) > 1 {
			others = fmt.Sprintf(", like %d more files", len(files)-1)
		}
		rest.Faults = append(rest.Faults, definitions.Fault{File: files[0], Warning: true,
			Message: "was adopted by the API and is no longer read" + others + "; remove what you no longer need"})
	}
	return &rest
}
