package catalog_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/blobs"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// bare is a catalog on a real database, with no server around it.
type bare struct {
	*catalog.Catalog
	t           *testing.T
	data, state string
}

func newBare(t *testing.T, files st.Files) *bare {
	t.Parallel()
	b := &bare{t: t, state: t.TempDir()}
	if files != nil {
		b.data = t.TempDir()
		st.Write(t, b.data, files)
	}
	b.open()
	t.Cleanup(func() { st.Must(t, b.Store.Close()) })
	return b
}

func (b *bare) open() {
	log := slog.New(slog.DiscardHandler)
	s, err := store.Open(filepath.Join(b.state, "db"), log)
	st.Must(b.t, err)
	b.Catalog, err = catalog.Open(b.t.Context(), catalog.Config{
		Store: s, Renderer: ignition.NewRenderer(), Blobs: blobs.Open(b.t.Context(), filepath.Join(b.state, "blobs"), nil),
		DataPath: b.data, StatePath: b.state, Hold: time.Hour, Log: log,
	})
	st.Must(b.t, err)
}

func (b *bare) reopen() {
	st.Must(b.t, b.Store.Close())
	b.open()
}

func (b *bare) request(body string) (request *wire.Apply) {
	st.Must(b.t, json.Unmarshal([]byte(body), &request))
	return request
}

func (b *bare) apply(body string) wire.Applied {
	b.t.Helper()
	applied, err := b.Apply(b.t.Context(), "test", b.request(body))
	st.Must(b.t, err)
	return applied
}

// all returns every definition as the API shows it.
func (b *bare) all() string {
	var objects []definitions.Object
	for _, kind := range definitions.Kinds() {
		objects = append(objects, b.List(kind)...)
	}
	data, err := json.Marshal(objects)
	st.Must(b.t, err)
	return string(data)
}

const profileAndGroup = `"profiles": [{"id": "p"}], "groups": [{"id": "g", "profile": "p"}]`

func TestARefusedRequestWritesNothing(t *testing.T) {
	b := newBare(t, st.Files{"profiles/file.yaml": "name: in the directory"})
	b.apply("{" + profileAndGroup + "}")
	before := b.all()
	for _, test := range []struct {
		body   string
		reason definitions.Reason
		text   string
	}{
		{`"groups": [{"id": "h", "profile": "absent", "selector": {"os": "a"}}]`, definitions.Invalid, `no profile "absent"`},
		{`"groups": [{"id": "twin", "profile": "p"}]`, definitions.Invalid, "selector"},
		{`"profiles": [{"id": "../q"}]`, definitions.Invalid, "cannot be an id"},
		{`"profiles": [{"id": "q"}, {"id": "q"}]`, definitions.Invalid, "twice"},
		{`"templates": [{"kind": "rocket", "id": "t"}]`, definitions.Invalid, "must be ignition"},
		{`"templates": [{"kind": "group", "id": "g"}]`, definitions.Invalid, "must be ignition"},
		{`"delete": [{"kind": "rocket", "id": "g"}]`, definitions.Invalid, "not a kind"},
		{`"bundles": [{"id": "b", "script_sha256": "` + st.Digest("unknown") + `"}]`, definitions.Invalid, "script_sha256"},
		{`"delete": [{"kind": "profile", "id": "p"}]`, definitions.Conflict, `still uses profile "p"`},
		{`"profiles": [{"id": "file"}]`, definitions.Conflict, "data directory owns"},
		{`"profiles": [{"id": "p", "name": "n"}], "conditions": [{"kind": "profile", "id": "p", "if_match": "old"}]`,
			definitions.Stale, "read it again"},
		{`"profiles": [{"id": "p", "name": "n"}], "conditions": [{"kind": "profile", "id": "p", "if_none_match": "*"}]`,
			definitions.Stale, "exists already"},
		{`"prune": true`, definitions.Conflict, "not confirmed"},
	} {
		valid := `{"bootstraps": [{"id": "valid", "members": 1, "command": "true"}], `
		_, err := b.Apply(t.Context(), "test", b.request(valid+test.body+"}"))
		refusal, ok := errors.AsType[*definitions.Refusal](err)
		if !ok || refusal.Reason != test.reason || !strings.Contains(err.Error(), test.text) {
			t.Errorf("%s: got %v, want reason %d and %q", test.body, err, test.reason, test.text)
		}
	}
	b.apply(`{"dry_run": true, "profiles": [{"id": "q"}]}`)
	served := b.all()
	b.reopen()
	if served != before || b.all() != before {
		t.Errorf("it had\n%s\nthen served\n%s\nand stored\n%s", before, served, b.all())
	}
}

func TestARequestWithAConditionIsIdempotent(t *testing.T) {
	b := newBare(t, nil)
	for _, want := range []wire.Action{wire.Created, wire.Unchanged} {
		applied := b.apply(`{"profiles": [{"id": "p"}], "conditions": [{"kind": "profile", "id": "p", "if_none_match": "*"}]}`)
		if got := applied.Changes[0].Action; got != want {
			t.Errorf("it was %s, want %s", got, want)
		}
	}
}

func TestABundleThatIsSentBackAsShownKeepsItsContents(t *testing.T) {
	b := newBare(t, nil)
	b.apply(`{"bundles": [{"id": "b", "files": [{"path": "/key", "content": "secret one"}], "script": "echo secret two"}]}`)
	b.reopen()
	if strings.Contains(b.all(), "secret") {
		t.Fatalf("it shows %s", b.all())
	}
	if got := b.apply(`{"bundles": ` + b.all() + `}`).Changes[0]; got.Action != wire.Unchanged {
		t.Errorf("it was %s:\n%s", got.Action, got.Diff)
	}
	if got := b.Snapshot().Bundles["b"].Bundle.Script; got != "echo secret two" {
		t.Errorf("its script is %q", got)
	}
}

func TestPruneDeletesOnlyTheWritersOwnAndOnlyWhatWasConfirmed(t *testing.T) {
	b := newBare(t, nil)
	b.apply(`{"writer": "terraform", "profiles": [{"id": "theirs"}]}`)
	b.apply(`{"writer": "apply", "profiles": [{"id": "ours"}]}`)
	prune := b.request(`{"writer": "apply", "prune": true}`)
	confirm := func() {
		t.Helper()
		_, err := b.Apply(t.Context(), "test", prune)
		unconfirmed, ok := errors.AsType[*catalog.Unconfirmed](err)
		if !ok || len(unconfirmed.Victims) != 1 || unconfirmed.Victims[0].ID != "ours" {
			t.Fatalf("got %v", err)
		}
		prune.Confirmed = unconfirmed.Victims
	}
	confirm()
	b.apply(`{"writer": "apply", "profiles": [{"id": "ours", "name": "changed meanwhile"}]}`)
	confirm()
	_, err := b.Apply(t.Context(), "test", prune)
	if left := b.Snapshot().IDs(definitions.KindProfile); err != nil || !slices.Equal(left, []string{"theirs"}) {
		t.Errorf("got %v, and %v is left", err, left)
	}
}

func TestMatchboxsAPILosesNoFieldThatItLacks(t *testing.T) {
	b := newBare(t, nil)
	b.apply(`{"bundles": [{"id": "b"}], "profiles": [{"id": "p"}],
		"groups": [{"id": "g", "profile": "p", "bundles": ["b"], "release": "always"}]}`)
	sent := b.request(`{"groups": [{"id": "g", "name": "renamed", "profile": "p"}]}`).Objects[0]
	st.Must(t, b.PutViaMatchbox(t.Context(), "test", sent))
	if g := b.Snapshot().Group("g"); g.Name != "renamed" || !slices.Equal(g.Bundles, []string{"b"}) || g.Release != "always" {
		t.Errorf("the group is %+v", g)
	}
	err := b.DeleteViaMatchbox(t.Context(), "test", sent.Ref())
	st.Contains(t, fmt.Sprint(err), "has bundles and release")
}

func TestOnlyMatchboxsAPIMayNameWhatDoesNotExistYet(t *testing.T) {
	b := newBare(t, nil)
	early := b.request("{" + profileAndGroup + "}").Objects
	st.Must(t, b.PutViaMatchbox(t.Context(), "test", early[1]))
	b.reopen()
	st.Contains(t, b.Snapshot().Select(nil).Hold, `no profile "p"`)
	b.apply(`{"profiles": [{"id": "unrelated"}]}`)
	st.Must(t, b.PutViaMatchbox(t.Context(), "test", early[0]))
	if got := b.Snapshot().Select(nil); got.Plan == nil {
		t.Errorf("the machine is still held: %s", got.Hold)
	}
}

func TestAnAdoptedFileStaysTheAPIsAfterARestart(t *testing.T) {
	b := newBare(t, st.Files{"generic/t": "a\r\n", "bundles/b.yaml": "script: 'true'"})
	_, err := b.Adopt(t.Context(), "test", wire.Adopt{Objects: []definitions.Ref{definitions.KindBundle.Ref("b")}})
	st.Contains(t, fmt.Sprint(err), "cannot be adopted")
	ref := definitions.KindGeneric.Ref("t")
	_, err = b.Adopt(t.Context(), "test", wire.Adopt{Objects: []definitions.Ref{ref}})
	st.Must(t, err)
	b.reopen()
	if text, _ := b.Written(ref); text != "a\r\n" || b.Get(ref).About().File != "" {
		t.Errorf("it has %q, and %+v", text, b.Get(ref).About())
	}
}
