package ignition

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	fcos "github.com/coreos/butane/config/fcos/v1_7"
	spec "github.com/coreos/ignition/v2/config/v3_6/types"

	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

var newestButane, newestSpec = reflect.TypeFor[fcos.Config](), reflect.TypeFor[spec.Config]()

// unknownField says what to do about the key at the end of a path of keys and indexes.
func unknownField(in reflect.Type, path []any) string {
	var key string
	var siblings map[string]reflect.Type
	for _, step := range path {
		if _, isIndex := step.(int); !isIndex {
			key, siblings = fmt.Sprint(step), fieldsOf(in)
			in = siblings[key]
		}
	}
	if in != nil {
		return "is not a field of this version of the spec; raise the version, or remove it"
	}
	if meant := spelling.Nearest(key, slices.Sorted(maps.Keys(siblings))); meant != "" {
		return fmt.Sprintf("is not a field; did you mean %q?", meant)
	}
	return "is not a field; check its spelling and its indentation"
}

// fieldsOf returns the keys of an object, or of the objects in a list.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	for t != nil && (t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer) {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Type{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(cmp.Or(f.Tag.Get("yaml"), f.Tag.Get("json")), ","); name != "" {
			fields[name] = f.Type
		}
	}
	return fields
}
