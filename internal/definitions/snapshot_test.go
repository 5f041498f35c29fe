package definitions

import (
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

func addBundle(t *testing.T, d Set, id string, paths ...string) {
	bundle := assets.Bundle{ID: id}
	for _, path := range paths {
		bundle.Files = append(bundle.Files, assets.File{Path: path, Data: assets.Data{Content: &id}})
	}
	d.Add(NewBundle(bundle.Resolve(assets.Sources{}, func(field, message string) { t.Fatalf("%s: %s", field, message) })))
}

func TestSnapshotFaults(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(d Set, g *Group)
		want []string
	}{
		"valid": {func(Set, *Group) {}, nil},
		"all that dangles, at once": {func(d Set, g *Group) {
			p := d.profile()
			p.Bundles, p.IgnitionID, p.GenericID, p.CloudID = []string{"a"}, "b", "c", "d"
			g.Bundles, g.Bootstrap, g.Profile = []string{"e"}, "f", "g"
			d.bootstrap().After = []string{"h"}
		}, []string{
			`bootstrap "control": after[0]`,
			`profile "node": bundles[0]: there is no bundle "a"`, `profile "node": ignition_id: there is no template ignition/b`,
			`profile "node": generic_id`, `profile "node": cloud_id`,
			`group "node": bundles[0]`, `group "node": bootstrap`, `group "node": profile`,
			`bootstrap "control": warning: members`,
		}},
		"secrets for no one in particular": {func(_ Set, g *Group) { g.Selector = nil },
			[]string{`group "node": release: once needs a mac, serial or uuid selector`, `bootstrap "control": warning`}},
		"any number of diskless members": {func(d Set, g *Group) {
			g.Selector, g.Release, d.bootstrap().Members = nil, groups.ReleaseAlways, 100
		}, nil},
		"too few members": {func(d Set, _ *Group) { d.bootstrap().Members = 3 },
			[]string{`bootstrap "control": warning: members: is 3, and the machines whose groups name this bootstrap are 1`}},
		"a gate on the installer": {func(d Set, _ *Group) { d.profile().Installer = "installer.service" },
			[]string{`group "node": profile: "node" configures the installer`, `bootstrap "control": warning`}},
		"one selector twice": {func(d Set, g *Group) {
			d.Add(&Group{Group: groups.Group{ID: "twin", Selector: g.Selector, Profile: "node"}})
		}, []string{`group "twin": selector`}},
		"a cycle": {func(d Set, _ *Group) {
			d.bootstrap().After = []string{"etcd"}
			addBootstrap(d, "etcd", "control")
			addBootstrap(d, "workers", "control")
		}, []string{`bootstrap "control": after: makes a cycle, so none could start: control after etcd after control`, `bootstrap "etcd": after`}},
		"a bundle named twice": {func(d Set, g *Group) {
			addBundle(t, d, "a", "/x")
			d.profile().Bundles, g.Bundles = []string{"a"}, []string{"a"}
		}, nil},
		"a clash that two groups meet": {func(d Set, g *Group) {
			addBundle(t, d, "a", "/x")
			addBundle(t, d, "b", "/x")
			addBundle(t, d, "c", "/y")
			g.Bundles = []string{"a", "b"}
			d.Add(&Group{Group: groups.Group{ID: "any", Profile: "node", Bundles: []string{"a", "b", "c"}, Release: groups.ReleaseAlways}})
		}, []string{`bundle "b": files[0].path: /x is also claimed`}},
		"a clash in a bundle that is not yet used": {func(d Set, _ *Group) { addBundle(t, d, "a", "/x", "/x") },
			[]string{`bundle "a": files[1].path: /x is also claimed`}},
	} {
		t.Run(name, func(t *testing.T) {
			d := validSet()
			test.edit(d, d.group())
			s, faults := NewSnapshot(d, Options{})
			faults = append(faults, s.Shortfall("control")...)
			if len(faults) != len(test.want) {
				t.Fatalf("got\n%v\nwant %q", faults, test.want)
			}
			fatal := false
			for i, want := range test.want {
				fatal = fatal || !strings.Contains(want, "warning")
				if !strings.HasPrefix(faults[i].String(), want) {
					t.Errorf("got %q, want %q", faults[i], want)
				}
			}
			if (faults.Err() != nil) != fatal {
				t.Errorf("the error is %v, want one: %t", faults.Err(), fatal)
			}
		})
	}
}

func TestPlanHasTheProfilesBundlesAndThenTheGroups(t *testing.T) {
	d := validSet()
	addBundle(t, d, "shared", "/z")
	addBundle(t, d, "own", "/a")
	d.profile().Bundles, d.group().Bundles = []string{"shared"}, []string{"own"}
	s, faults := NewSnapshot(d, Options{})
	plan := s.Match(groups.Labels{"mac": string(declaredMAC)})
	if len(faults) > 0 || plan == nil || plan != s.Plan("node") || plan != s.Naming(declaredMAC)[0] || plan != s.Waiting("control")[0] {
		t.Fatalf("got plan %v and faults %v", plan, faults)
	}
	if text := string(plan.Manifest.Text()); !strings.Contains(text, "/z\nfile") || !strings.HasSuffix(text, "/a\n") {
		t.Errorf("the manifest is\n%s", text)
	}
	if other := s.Match(groups.Labels{"mac": "02:00:00:00:00:01"}); other != nil {
		t.Errorf("a stranger gets %v", other)
	}
}

func TestCheckID(t *testing.T) {
	for ref, good := range map[Ref]bool{
		{KindGroup, "node-1.example"}: true, {KindGroup, "Köln (rack 4)"}: true, {KindIgnition, "fcos/worker.yaml"}: true,
		{KindGroup, ""}: false, {KindGroup, "a/b"}: false, {KindGroup, "a\n"}: false, {KindGroup, strings.Repeat("a", 201)}: false,
		{KindIgnition, "../a"}: false, {KindIgnition, "/a"}: false, {KindIgnition, "a//b"}: false,
	} {
		if message := ref.CheckID(); (message == "") != good {
			t.Errorf("%s gets %q, want it accepted: %t", ref, message, good)
		}
	}
}
