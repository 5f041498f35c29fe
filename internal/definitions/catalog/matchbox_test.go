package catalog

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// A field that is in neither list would be lost in a write through Matchbox's API.
func TestEveryFieldIsMatchboxsOrIsKept(t *testing.T) {
	for object, known := range map[definitions.Object][]string{
		&definitions.Group{}:   {"id", "name", "profile", "selector", "metadata"},
		&definitions.Profile{}: {"id", "name", "boot", "ignition_id", "cloud_id", "generic_id"},
	} {
		for _, kept := range ownFields(object) {
			known = append(known, kept.name)
		}
		for f := range reflect.TypeOf(object.Fields()).Elem().Fields() {
			if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); f.IsExported() && !slices.Contains(known, name) {
				t.Errorf("ownFields lacks a %s's %s", object.Ref().Kind, name)
			}
		}
	}
}
