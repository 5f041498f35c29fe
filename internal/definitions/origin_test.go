package definitions_test

import (
	"testing"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

type origins struct {
	group            groups.Group
	profile          profiles.Profile
	config, included string
}

func originAfter(t *testing.T, edit func(*origins)) lifecycle.Origin {
	t.Helper()
	o := origins{
		groups.Group{ID: "node", Profile: "node", Metadata: groups.Metadata{"hostname": "one", "console": "tty0", "rack": "a"}},
		profiles.Profile{ID: "node", IgnitionID: "node.yaml", Boot: profiles.Boot{Kernel: "http://example.com/1", Args: []string{"console={{.console}}"}}},
		`{variant: fcos, version: 1.5.0, passwd: {users: [{name: {{include "name" .}} }]}}`, "{{.hostname}}",
	}
	edit(&o)
	set := definitions.Set{}
	set.Add(&definitions.Group{Group: o.group})
	set.Add(&definitions.Profile{Profile: o.profile})
	set.Add(&definitions.Template{Kind: definitions.KindIgnition, ID: "node.yaml", Content: o.config})
	set.Add(&definitions.Template{Kind: definitions.KindIgnition, ID: "name", Content: o.included})
	snapshot, faults := definitions.NewSnapshot(set, definitions.Options{})
	if err := faults.Err(); err != nil {
		t.Fatal(err)
	}
	return snapshot.Origin(snapshot.Match(groups.Labels{}))
}

func TestOnlyWhatAMachineBootsChangesItsOrigin(t *testing.T) {
	before := originAfter(t, func(*origins) {})
	// Records keep these. If they change, an upgrade makes every machine outdated.
	if want := (lifecycle.Origin{Boot: "00dfa75db1eb", Config: "1971ed58f435"}); before != want {
		t.Errorf("the origin is %+v, and stored ones are %+v", before, want)
	}
	for name, c := range map[string]struct {
		edit         func(*origins)
		boot, config bool
	}{
		"the kernel":                {func(o *origins) { o.profile.Boot.Kernel += "2" }, true, false},
		"metadata in an argument":   {func(o *origins) { o.group.Metadata["console"] = "ttyS0" }, true, false},
		"the config":                {func(o *origins) { o.config = "{variant: fcos, version: 1.5.0}" }, false, true},
		"an included template":      {func(o *origins) { o.included += "x" }, false, true},
		"metadata that that reads":  {func(o *origins) { o.group.Metadata["hostname"] = "two" }, false, true},
		"metadata that nothing has": {func(o *origins) { o.group.Metadata["rack"] = "b" }, false, false},
		"names":                     {func(o *origins) { o.group.ID, o.group.Profile, o.profile.ID = "a", "b", "b" }, false, false},
	} {
		if after := originAfter(t, c.edit); (after.Boot != before.Boot) != c.boot || (after.Config != before.Config) != c.config {
			t.Errorf("a change to %s takes it from %+v to %+v", name, before, after)
		}
	}
}
