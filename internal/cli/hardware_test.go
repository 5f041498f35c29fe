package cli_test

import (
	"encoding/csv"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestMachinesWritesASheetThatForEachReads(t *testing.T) {
	s := st.Start(t, st.Files{"groups/unlisted.yaml": "profile: inventory",
		"profiles/inventory.yaml": "boot: {kernel: http://images.invalid/live}\ninstall: {os: flatcar, inventory_only: true}"})
	for n := 1; n <= 2; n++ {
		s.Get("/ipxe?mac=" + st.MAC(n))
	}
	s.Edit(nil) // which stores the sightings
	const formula = `=HYPERLINK("http://example.invalid")`
	s.Survey(st.MAC(1), "inventory", "inventory", "", append(st.Disks(480, 960), "maker Example, Inc.", "model "+formula,
		"serial -1", "firmware @2", "processor Xeon", "processors 2", "threads 64", "memory_kib 65011712",
		`nic NAME="eno1" MAC="+52" SPEED="1000"`)...)
	s.Survey(st.MAC(2), "inventory", "inventory", "", "model C100")
	term := at(t, s)
	term.run("machines "+st.MAC(1), 0, "maker:       Example, Inc.\n", "2 x Xeon, 64 threads", "62.0 GiB", "eno1, 1000 Mb/s",
		"/dev/disk/by-id/ata-960: 960GB, sata, solid-state, serial 960")
	term.run("machines --csv --json", 2, "leave out")

	written := term.run("machines --csv --group unlisted", 0)
	rows, err := csv.NewReader(strings.NewReader(written)).ReadAll()
	if err != nil || len(rows) != 3 {
		t.Fatal(rows, err)
	}
	for _, cell := range rows[1] {
		if cell != "" && strings.Contains("=+-@", cell[:1]) {
			t.Errorf("a spreadsheet would evaluate %s", cell)
		}
	}
	dir := folder(t, rack(0, st.Files{"sheets/found.csv": written, "bootstraps/cluster.yaml": "{members: 1, command: x}",
		"groups/found.yaml": "for_each: sheets/found.csv\nid: '{{.name}}'\nselector: {mac: '{{.mac}}'}\nprofile: node\n" +
			"metadata: {hostname: '{{.name}}', model: '{{.model}}'}",
		"generic/model": "{{.model}}", "profiles/node.yaml": bootable + "generic_id: model"}))
	term.run("explain --dir "+dir+" "+st.MAC(1), 0, "node-525400000001", "row 2 of "+dir+"/sheets/found.csv", "/generic\n"+formula)
}

// A template that pastes a cell where it would be syntax is refused, as it is with a label of a query.
func TestACellCannotAddToAConfig(t *testing.T) {
	const cell = "a}, mode: 0777, user: {name: b"
	definitions := func(inline string) string {
		return folder(t, rack(0, st.Files{"sheets/rack.csv": "name;mac;note\na;" + st.MAC(1) + ";" + cell,
			"bootstraps/cluster.yaml": "{members: 1, command: x}",
			"groups/rack.yaml":        "for_each: sheets/rack.csv\nid: '{{.name}}'\nselector: {mac: '{{.mac}}'}\nprofile: node\nmetadata: {note: '{{.note}}'}",
			"ignition/node.yaml":      "variant: fcos\nversion: 1.5.0\nstorage:\n  files:\n  - {path: /a, contents: {inline: " + inline + "} }\n"}))
	}
	at(t, nil).run("check "+definitions("{{.note}}"), 1, "ignition/node.yaml", "quote", "row 2")
	at(t, nil).run("render "+definitions("{{quote .note}}")+" a", 0, cell)
}
