package datadir

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/xuri/excelize/v2"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/sheet"
)

const (
	perRow     = "id: '{{.name}}'\nselector: {mac: '{{.mac}}'}\nprofile: p\nmetadata: {site: '{{.site}}'}\n"
	fromSheet  = "for_each: sheets/rack.csv\n" + perRow
	cleanSheet = "name,mac,site,password\na,52:54:00:00:00:0a,Zürich,hunter2\nb,52:54:00:00:00:0b,007,hunter2\n"
)

func rack(definition, rows string) files {
	return files{"groups/rack.yaml": definition, "sheets/rack.csv": rows}
}

// asJSON returns every object's fields, a line for each.
func (s *Set) asJSON(t *testing.T) (text string) {
	for _, ref := range s.Objects.Refs() {
		data, err := json.Marshal(s.Objects[ref].Fields())
		must(t, err)
		text += string(data) + "\n"
	}
	return text
}

func TestEveryFormOfASheetGivesTheSameGroups(t *testing.T) {
	want := files{
		"groups/a.yaml": `{selector: {mac: "52:54:00:00:00:0a"}, profile: p, metadata: {site: Zürich}, literal: [site]}`,
		"groups/b.yaml": `{selector: {mac: "52:54:00:00:00:0b"}, profile: p, metadata: {site: "007"}}`,
	}.loadClean(t).asJSON(t)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(strings.NewReplacer(",", "\t", "\n", "\r\n").Replace(cleanSheet))) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	book := excelize.NewFile()
	for i, line := range strings.Split("Rack 1\n\n"+cleanSheet, "\n") {
		must(t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), new(strings.Split(line, ","))))
	}
	saved, err := book.WriteToBuffer()
	must(t, err)
	for name, all := range map[string]files{
		"clean":     rack(fromSheet, cleanSheet),
		"by Excel":  rack(fromSheet, "\ufeffRack 1;;;\r\n;;;\r\nSite; NAME ;MAC;Note\r\nZürich;a;52-54-00-00-00-0A;caf\xe9\r\n;;;\r\n007; b ;5254.0000.000b;\r\n"),
		"old Mac":   rack(fromSheet, strings.ReplaceAll(cleanSheet, "\n", "\r")),
		"UTF-16":    rack(fromSheet, string(wide)),
		"workbook":  {"groups/rack.yaml": "for_each: Rack 1.XLSX\n" + perRow, "Rack 1.XLSX": saved.String()},
		"list":      {"groups/rack.yaml": "for_each:\n- {name: a, mac: 52540000000a, site: Zürich}\n- {Name: b, MAC: 52:54:00:00:00:0b, site: 007}\n" + perRow},
		"JSON":      {"groups/rack.json": `{"for_each": "sheets/rack.csv", "id": "{{.Name}}", "selector": {"mac": "{{.MAC}}"}, "profile": "p", "metadata": {"site": "{{.site}}"}}`, "sheets/rack.csv": cleanSheet},
		"two files": {"groups/1.yaml": fromSheet + "where: {name: A}", "groups/2.yaml": fromSheet + "where: {Site: [007, 008]}", "sheets/rack.csv": cleanSheet},
	} {
		t.Run(name, func(t *testing.T) {
			if got := all.loadClean(t).asJSON(t); got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
		})
	}
}

func TestAFaultInASheetNamesItsFileRowAndColumn(t *testing.T) {
	const top = "Rack 1\nname,mac,site,password\na,52:54:00:00:00:0a,x,hunter2\n\n"
	for rows, want := range map[string]string{
		top + "b,5.254E+11,x":             `sheets/rack.csv: row 5, column mac: "5.254E+11" is a MAC address that a spreadsheet has made a number…format the column as text`,
		top + "b,1122334455,x":            "sheets/rack.csv: row 5, column mac: …made a number",
		top + "b,52-54-00-00-00-0A,x":     "sheets/rack.csv: row 5, column mac: 52:54:00:00:00:0a is in row 3 too",
		top + "a,52:54:00:00:00:0b,x":     `sheets/rack.csv: row 5, column name: …makes group "a", and so does row 3`,
		top + "b,,x":                      "sheets/rack.csv: row 5, column mac: …is empty; fill it in",
		top + "b,hunter2,x":               "sheets/rack.csv: row 5, column mac: is not a MAC address",
		top + "../b,52:54:00:00:00:0b,x":  "sheets/rack.csv: row 5, column name: ",
		top + "b,52:54:00:00:00:0b,#REF!": "sheets/rack.csv: row 5, column site: has a spreadsheet's error",
		top + "b,52:54:00:00:00:0b,Z\xfc": "sheets/rack.csv: row 5, column site: is not UTF-8",
		top + ",,,hunter2":                "sheets/rack.csv: warning: row 5: has nothing in the columns",
		"name,MAC address,site\n":         `sheets/rack.csv: row 1, column mac: is not among the headings…did you mean "mac_address"`,
		"name,mac,site\n":                 "groups/rack.yaml:1: warning: for_each: has no row",
	} {
		_, faults := rack(fromSheet, rows).load(t)
		wantFaults(t, faults, want)
		if strings.Contains(faults, "hunter2") {
			t.Errorf("a password is in %s", faults)
		}
	}
}

func TestAFaultInADefinitionIsReportedOnceAtItsLine(t *testing.T) {
	for definition, want := range map[string]string{
		fromSheet + "bundels: [a]":                                 `groups/rack.yaml:6: bundels: …did you mean "bundles"`,
		fromSheet + "name: '{{range .name}}{{end}}'":               "groups/rack.yaml:6: name: may use only columns",
		fromSheet + "name: '{{.name'":                              "groups/rack.yaml:6: name: is not a valid template",
		fromSheet + "where: controller":                            "groups/rack.yaml:6: where: …give columns and their values",
		fromSheet + "where: {name: a}":                             "sheets/rack.csv: warning: row 3, column name: passes no group's where",
		fromSheet + "worksheet: a":                                 "groups/rack.yaml:1: worksheet: is only for an xlsx workbook",
		"for_each: sheets/rack.csv\nprofile: p":                    "groups/rack.yaml:1: id: is missing",
		"for_each: rack.csv\n" + perRow:                            "groups/rack.yaml:1: for_each: rack.csv does not exist",
		"for_each: /etc/a.csv\n" + perRow:                          "groups/rack.yaml:1: for_each: …is outside the data directory",
		"for_each: sheets/rack.ods\n" + perRow:                     "groups/rack.yaml:1: for_each: …save it as .csv or .xlsx",
		"for_each:\n- {name: a, mac: 5, site: x}\n" + perRow:       "groups/rack.yaml:2: column mac: ",
		"for_each: [{name: a, mac: 52:54:00:00:00:0a}]\n" + perRow: "groups/rack.yaml:1: column site: is in none of the rows",
	} {
		_, faults := rack(definition, cleanSheet).load(t)
		wantFaults(t, faults, want)
	}
	all := rack(fromSheet, cleanSheet)
	all["groups/b.yaml"] = "profile: p"
	_, faults := all.load(t)
	wantFaults(t, faults, `sheets/rack.csv: row 3, column name: id: makes group "b", and so does groups/b.yaml`)
}

func TestACellStaysText(t *testing.T) {
	for _, cell := range []string{"true", "null", "0x10", "a: b", "{{.password}}", "[1, 2]", "*a # b", `it's "$(exit 1)" \`, "${mac}"} {
		var rows strings.Builder
		must(t, sheet.WriteCSV(&rows, [][]string{{"name", "mac", "site", "password"}, {"a", "52:54:00:00:00:0a", cell, "hunter2"}}))
		all := rack(fromSheet, rows.String())
		all["bundles/rack.yaml"] = "for_each: sheets/rack.csv\nid: '{{.name}}'\nscript: printf %s {{quote .site}}\n"
		s := all.loadClean(t)
		if got := s.Objects[definitions.KindGroup.Ref("a")].(*definitions.Group).Metadata["site"]; got != cell {
			t.Errorf("%s has become %#v", cell, got)
		}
		script := s.Objects[definitions.KindBundle.Ref("a")].(*definitions.Bundle).Script
		if out, err := exec.Command("bash", "-ec", script).Output(); string(out) != cell {
			t.Errorf("%s prints %s: %v", script, out, err)
		}
	}
	const each = "for_each: sheets/rack.csv\nid: '{{.name}}'\n"
	for file, definition := range map[string]string{
		"bundles/a.yaml": "script: echo {{.site}}", "bootstraps/a.yaml": "members: 1\ncommand: echo {{.site}}",
		"profiles/a.yaml": "boot: {kernel: /assets/k, args: ['a={{.site}}']}", "bundles/b.yaml": "files: [{path: /a, source: 'certs/{{.site}}'}]",
	} {
		for _, cell := range []string{"a b", "a;b", "../other", "${mac}"} {
			_, faults := files{file: each + definition, "sheets/rack.csv": "name,site\na," + cell}.load(t)
			wantFaults(t, faults, "sheets/rack.csv: row 2, column site: …has more than letters")
		}
	}
}

func TestACellFillsAnyFieldAndMayBeOptional(t *testing.T) {
	s := rack(`for_each: sheets/rack.csv
id: '{{lower .name}}'
profile: '{{default "worker" .role}}'
bundles: ['{{default "" .bundle}}', all]
disk: {serial: '{{default "" .serial}}', rotational: '{{default "" .spins}}'}
metadata: {second: '{{default "" (index . "2nd_nic")}}'}
`, "name,role,bundle,serial,spins,2nd NIC\nA,,,,,\nB,gpu,cuda,0012,FALSE,x\n").loadClean(t)
	const want = `{"id":"a","profile":"worker","metadata":{"second":""},"bundles":["all"]}
{"id":"b","profile":"gpu","metadata":{"second":"x"},"bundles":["cuda","all"],"disk":{"rotational":false,"serial":"0012"}}
`
	if got := s.asJSON(t); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestAnEditOfOneRowChangesOneGroup(t *testing.T) {
	dir := Dir{Path: rack(fromSheet, cleanSheet).writeTo(t, t.TempDir())}
	before := Read(t.Context(), dir, nil)
	for rows, want := range map[string][]string{
		strings.Replace(cleanSheet, "007", "008", 1):                        {"b"},
		strings.ReplaceAll(cleanSheet, "hunter2", "other"):                  nil,
		strings.Replace(cleanSheet, "\n", "\nc,52:54:00:00:00:0c,x,y\n", 1): {"c"},
	} {
		files{"sheets/rack.csv": rows}.writeTo(t, dir.Path)
		after := Read(t.Context(), dir, before)
		var changed []string
		for ref, object := range after.Objects {
			if before.Objects[ref] != object {
				changed = append(changed, ref.ID)
			}
		}
		source := fmt.Sprintf("row %d of %s/sheets/rack.csv, through %[2]s/groups/rack.yaml", strings.Count(rows, "\n"), dir.Path)
		if got := after.Source(definitions.KindGroup.Ref("b")); !slices.Equal(changed, want) || got != source {
			t.Errorf("with\n%s%v have changed, and b is from %s", rows, changed, got)
		}
	}
}
