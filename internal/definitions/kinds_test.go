package definitions

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEveryKindIsStoredAndReadBack(t *testing.T) {
	for _, kind := range Kinds() {
		o, ref := kind.New(), kind.Ref("a")
		o.SetRef(ref)
		if template, ok := o.(*Template); ok {
			template.Content = "Z\xfcrich" // not UTF-8
		}
		written := Document{Ref: ref, ViaMatchbox: true, Owner: Owner{Writer: WriterApply}, Object: o}
		data, err := json.Marshal(written)
		var read Document
		if err := errors.Join(err, json.Unmarshal(data, &read)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(written, read, cmp.AllowUnexported(Bundle{})); diff != "" || o.Ref() != ref {
			t.Errorf("%s comes back as %s:\n%s", ref, read.Object.Ref(), diff)
		}
		o.Shown().About().ETag = "changed"
		if o.About().ETag != "" {
			t.Errorf("Shown does not copy a %s", kind)
		}
	}
}

func TestAStoredDocumentOfAnUnknownKindIsRefused(t *testing.T) {
	err := json.Unmarshal([]byte(`{"kind":"rocket","id":"a","template":"YQ==","bootstrap":{}}`), new(Document))
	if !errors.Is(err, ErrUnknownKind) || !strings.Contains(err.Error(), `"rocket"`) {
		t.Errorf("got %v", err)
	}
}

func TestAnEmptyTemplateOfFormat1IsRead(t *testing.T) {
	var d Document
	err := json.Unmarshal([]byte(`{"kind":"cloud","id":"a"}`), &d)
	if err != nil || !Equal(d.Object, &Template{}) || d.Object.Ref() != KindCloud.Ref("a") {
		t.Errorf("got %+v, %v", d.Object, err)
	}
}

// locked stands for a later kind, with a field that the API never shows.
type locked struct {
	Template
	password string
}

func (l *locked) Ref() Ref    { return Ref{"locked", "a"} }
func (l *locked) Fields() any { return &l.password }

func TestAWriteOnlyFieldCountsAsAChangeAndIsDigestedOnlyUnderTheKey(t *testing.T) {
	one, other := &locked{password: "one"}, &locked{password: "other"}
	if Equal(one, other) || !Equal(one, &locked{password: "one"}) {
		t.Error("Equal does not compare the password")
	}
	digest := func(key string, objects ...Object) string {
		set := validSet()
		set.Add(objects...)
		return set.Digest([]byte(key))
	}
	switch {
	case digest("a") != digest("b"):
		t.Error("the key counts where no later kind is present")
	case digest("a", one) == digest("a", other):
		t.Error("the password does not count")
	case digest("a", one) == digest("b", one):
		t.Error("the digest confirms a guess without the key")
	}
}
