package matchbox_test

import (
	"fmt"
	"net/http"
	"testing"

	pb "github.com/poseidon/matchbox/matchbox/server/serverpb"
	"google.golang.org/grpc/codes"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// These are the mistakes that Matchbox silently accepts. Three more have tests of
// their own: a group being replaced, a kill during a write, and /metadata.sig.

const (
	butane    = "variant: fcos\nversion: 1.5.0\n"
	ownGroup  = `{"profile": "node", "selector": {"mac": "` + mac + `"}}`
	uuid      = "16e7d8a7-bfa9-428b-9117-363341bb330b"
	askedWith = "/ignition?mac=" + mac + "&uuid=" + uuid
)

// rack has a machine with its own config, and a catch-all that it must never get.
func rack(changes st.Files) st.Files {
	return st.Files{
		"groups/default.json": `{"profile": "install"}`, "profiles/install.json": `{"id": "install", "ignition_id": "install.ign"}`, "ignition/install.ign": config("install"),
		"groups/node.json": ownGroup, "profiles/node.json": `{"id": "node", "ignition_id": "node.ign"}`, "ignition/node.ign": config("node"),
	}.With(changes)
}

func withTemplate(name, text string) st.Files {
	return st.Files{"profiles/node.json": fmt.Sprintf(`{"id": "node", "ignition_id": %q}`, name), "ignition/" + name: text}
}

func group(text string) st.Files { return st.Files{"groups/node.json": text} }

func TestInputThatMatchboxMisreadsIsRead(t *testing.T) {
	raw := func(version string) string {
		return `{"ignition":{"version":"` + version + `"},"passwd":{"users":[{"name":"node"}]}}`
	}
	const user = "\npasswd: {users: [{name: node}]}"
	for name, c := range map[string]struct {
		files st.Files
		want  string
	}{
		"Ignition 3.5":       {withTemplate("a.ign", raw("3.5.0")), raw("3.5.0")},
		"Ignition 3.6":       {withTemplate("a.ign", raw("3.6.0")), raw("3.6.0")},
		"Ignition 2.3":       {withTemplate("a.ign", raw("2.3.0")), raw("2.3.0")},
		"Butane 1.6":         {withTemplate("a.yaml", "variant: fcos\nversion: 1.6.0"+user), raw("3.5.0")},
		"Butane 1.7":         {withTemplate("a.yaml", "variant: fcos\nversion: 1.7.0"+user), raw("3.6.0")},
		"JSON with a BOM":    {withTemplate("a.ign", "\ufeff"+config("node")), config("node")},
		"a group with a BOM": {group("\ufeff" + ownGroup), config("node")},
		"a numeric selector": {group(`{"profile": "node", "selector": {"rack": 4}}`), config("node")},
		"MAC as the key":     {group(`{"profile": "node", "selector": {"MAC": "` + mac + `"}}`), config("node")},
		"a 01- prefix":       {group(`{"profile": "node", "selector": {"mac": "01-52-54-00-a1-9c-ae"}}`), config("node")},
		"an upper-case UUID": {group(`{"profile": "node", "selector": {"uuid": "16E7D8A7-BFA9-428B-9117-363341BB330B"}}`), config("node")},
		"a large number, and null": {
			withTemplate("a.yaml", butane+`passwd: {users: [{name: "n{{.big}}{{.none}}"}]}`).
				With(group(`{"profile": "node", "selector": {"rack": "4"}, "metadata": {"big": 10000000, "none": null}}`)),
			config("n10000000"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := expect(t, st.Start(t, rack(c.files)), askedWith+"&rack=4", http.StatusOK); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestQueryThatMatchboxMisreadsIsRead(t *testing.T) {
	s := st.Start(t, rack(st.Files{"groups/by-uuid.json": `{"profile": "node", "selector": {"uuid": "` + uuid + `"}}`}))
	for _, query := range []string{"MAC=" + mac, "mac=01-52-54-00-a1-9c-ae", "mac=5254.00A1.9CAE", "uuid=16E7D8A7-BFA9-428B-9117-363341BB330B", "x=a;b&mac=" + mac} {
		expect(t, s, "/ignition?"+query, http.StatusOK, config("node"))
	}
	expect(t, s, "/ignition?mac=52:54:00:a1:9c", http.StatusBadRequest, "not a MAC address")
}

func TestMistakeThatMatchboxIgnoresIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		files st.Files
		parts []string
	}{
		"broken JSON":       {withTemplate("a.ign", "{\n\"ignition\": {"), []string{"ignition/a.ign:2", "JSON"}},
		"an empty config":   {withTemplate("a.ign", ""), []string{"ignition/a.ign", "empty"}},
		"a relative path":   {withTemplate("a.ign", `{"ignition":{"version":"3.4.0"},"storage":{"files":[{"path":"etc/a"}]}}`), []string{"ignition/a.ign", "path not absolute"}},
		"content":           {withTemplate("a.yaml", butane+"storage:\n  files:\n    - path: /a\n      content: {inline: x}\n"), []string{"ignition/a.yaml:6", `did you mean "contents"?`}},
		"Container Linux":   {withTemplate("a.yaml", "systemd:\n  units:\n    - {name: a.service, enable: true}\n"), []string{"ignition/a.yaml", "Container Linux Config", "variant: flatcar"}},
		"a bad MAC":         {group(`{"profile": "node", "selector": {"mac": "52:54:00:a1:9c"}}`), []string{"groups/node.json", "selector.mac"}},
		"an empty group":    {group(""), []string{"groups/node.json", "empty"}},
		"selectors":         {group(`{"profile": "node", "selectors": {"mac": "` + mac + `"}}`), []string{"groups/node.json", `did you mean "selector"?`}},
		"an empty selector": {group(`{"profile": "node", "selector": {"mac": ""}}`), []string{"groups/node.json", "selector.mac", "empty"}},
		"the same selectors": {
			st.Files{"groups/twin.json": `{"profile": "install", "selector": {"mac": "52-54-00-A1-9C-AE"}}`}, []string{"groups/twin.json", `"node"`, "selector"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			err := st.New(t, rack(c.files)).TryStart()
			if err == nil {
				t.Fatal("the server started")
			}
			st.Contains(t, err.Error(), c.parts...)
		})
	}
}

func TestQueryValueAddsNoFileAndLosesNoText(t *testing.T) {
	const file = butane + "storage:\n  files:\n    - path: /etc/rack\n      contents:\n        inline: "
	s := st.Start(t, rack(withTemplate("a.yaml", file+"{{.request.query.rack}}\n")))
	expect(t, s, askedWith+"&rack=4", http.StatusOK, `"data:,4"`)
	expect(t, s, askedWith+"&rack=4%0A++++-+path:+/etc/more", http.StatusServiceUnavailable, `"rack" contains a control`)
	expect(t, s, askedWith+"&rack=4&serial=AB%FF", http.StatusOK, `"data:,4"`)
	expect(t, s, askedWith+"&rack=rack+%234", http.StatusServiceUnavailable, "ignition/a.yaml", "pipe it to quote")
	s = st.Start(t, rack(withTemplate("a.yaml", file+"{{quote .request.query.rack}}\n")))
	expect(t, s, askedWith+"&rack=rack+%234", http.StatusOK, `"data:,rack%20%234"`)
	s = st.Start(t, rack(withTemplate("a.yaml", file+`{{.request.query.rack | default "1"}}`)))
	expect(t, s, askedWith+"&rack=4%FF", http.StatusServiceUnavailable, `"rack" contains a control`)
}

func TestGroupPutWithNoGroupStopsNothing(t *testing.T) {
	s := withInstaller(t)
	s.refused(errOf(s.rpc.Groups.GroupPut(t.Context(), &pb.GroupPutRequest{})), codes.InvalidArgument, "no group")
	s.serves(installed, "node")
}
