package sheet

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
)

var wanted = []Column{{Name: "name"}, {Name: "mac_address", MAC: true}}

// show gives rows as "2:a|b", and a fault as "row/column: message".
func show(rows []Row, fault *Fault) string {
	if fault != nil {
		return fmt.Sprintf("%d/%s: %s", fault.Row, fault.Column, fault.Message)
	}
	var all []string
	for _, row := range rows {
		all = append(all, fmt.Sprint(row.Number, ":", strings.Join(row.Cells, "|")))
	}
	return strings.Join(all, " ")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestACSVFileIsReadAsPeopleSaveIt(t *testing.T) {
	for text, want := range map[string]string{
		"name,mac_address\na,1\nb,2\n":                                         "2:a|1 3:b|2",
		"Name;MAC Address;Price\na;1;1,5\nb;2;2,5":                             "2:a|1 3:b|2",
		"Note\tNAME\tMAC-address\n\ta\t1\nx, y; z\tb\t2\n":                     "2:a|1 3:b|2",
		"Rack 1, for Example; Inc.\n\nName;Mac address\n;\na;1\n\n\nb;2\n;;\n": "5:a|1 8:b|2",
		"sep=;\nname;mac_address\na;1\n":                                       "3:a|1",
		"Name\nname , mac_address:\n a\u00a0,\u200b1 \n":                       "3:a|1",
		"\"name\", \"mac_address\" \n \"a, b\" , \"1\"\n":                      "2:a, b|1",
		"name,disk,mac_address\na,2.5\" SSD,1\nb,3.5\" HDD,2\n":                "2:a|1 3:b|2",
		"name,note,mac_address\na,\"two\nlines\",1\nb,,2\n":                    "2:a|1 3:b|2",
		"name,mac_address\na,1\nname,mac_address\nb,2\n":                       "2:a|1 4:b|2",
		"name,mac_address,,\na,=\"001122334455\",,\n'=b\n":                     "2:a|001122334455 3:=b|",
		"ＮＡＭＥ,ＭＡＣ　Ａｄｄｒｅｓｓ\nZu\u0308rich,1\n":                                   "2:Zürich|1",
		"":                               "0/: is empty",
		"name,mac\na,1\n":                `1/mac_address: is not among the headings, which are name, mac; add it, or correct its name in the definition (did you mean "mac"?)`,
		"a,hunter2\n":                    "0/name: has no heading in the first 100 rows; add it",
		"name,mac address,MAC_Address\n": "1/mac_address: is the heading of two columns",
		"name,mac_address\na,1\nb,c,2\n": "3/: has 3 cells, and there are 2 headings",
		"name,mac_address\n\"a,1\nb,2\n": "2/: has a quote that is not closed",
		"a,52:54:00:00:00:01\nname,mac_address\nz,52:54:00:00:00:02\n":          "1/mac_address: has an address above the headings, which are in row 2",
		"name,mac_address\n" + strings.Repeat("a,1\n", MaxRows+1):               "200002/: is past the limit of 200000 rows",
		strings.Repeat("a title\n", headingsWithin) + "name,mac_address\na,1\n": "0/name: has no heading",
	} {
		rows, fault := FromCSV(text, wanted)
		if got := show(rows, fault); got != want && (fault == nil || !strings.HasPrefix(got, want)) {
			t.Errorf("%.80q gives\n%.300s, want\n%s", text, got, want)
		}
	}
}

func TestAMACInAnySpelling(t *testing.T) {
	for _, cell := range []string{"52:54:00:A1:0C:AE", "52-54-00-a1-0c-ae", "5254.00a1.0cae", "525400A10CAE", "525400-a10cae",
		"5254-00a1-0cae", "52 54 00 a1 0c ae", "0x525400a10cae", "52:54:0:a1:c:ae", "52–54–00–a1–0c–ae", "５２：５４：００：Ａ１：０Ｃ：ＡＥ"} {
		if mac, err := MAC(cell); mac != "52:54:00:a1:0c:ae" {
			t.Errorf("%s is %q: %v", cell, mac, err)
		}
	}
	for cell, want := range map[string]string{
		"5.254E+11": "made a number", "5,254e+11": "made a number", "1122334455": "made a number",
		"52:54:00:a1:0c": "not a MAC", "52:54:OO:a1:0c:ae": "not a MAC", "52:54:00:a1:0c:ae 52:54:00:a1:0c:af": "not a MAC",
	} {
		if mac, err := MAC(cell); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s is %q: %v", cell, mac, err)
		}
	}
	if _, err := MAC("hunter2"); strings.Contains(err.Error(), "hunter2") {
		t.Error("a cell that may be a password is quoted")
	}
}

func TestADamagedCellIsRefused(t *testing.T) {
	for cell, want := range map[string]string{
		"1.23457E+15": "made a number", "#N/A": "error", "####": "error", "Z\xfcrich": "UTF-8", "a\nb": "line break",
		strings.Repeat("a", maxCellBytes+1): "limit", "#12": "", "1E5": "", "": "", strings.Repeat("a", maxCellBytes): "",
	} {
		if err := Check(cell); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v", cell, err)
		}
	}
}

// workbook has a worksheet for each name, with those rows.
func workbook(t *testing.T, tabs map[string][][]any, change func(*excelize.File) error) []byte {
	file := excelize.NewFile() // its own worksheet stays empty
	for name, rows := range tabs {
		_, err := file.NewSheet(name)
		must(t, err)
		for i, row := range rows {
			must(t, file.SetSheetRow(name, fmt.Sprint("B", i+1), &row))
		}
	}
	if change != nil {
		must(t, change(file))
	}
	data, err := file.WriteToBuffer()
	must(t, err)
	return data.Bytes()
}

func TestAWorkbookIsReadAsItIsShown(t *testing.T) {
	type tabs = map[string][][]any
	headings := []any{"Name", "MAC Address"}
	one, two := [][]any{headings, {"a", "x"}}, [][]any{{"Rack 2"}, {}, headings, {" b ", "y"}, {}, {7, "001122334455"}}
	for name, c := range map[string]struct {
		tabs            tabs
		change          func(*excelize.File) error
		worksheet, want string
	}{
		"a cover and a title": {tabs{"Cover": {{"Name", "Example Inc."}}, "Rack": two}, nil, "", "4:b|y 6:7|001122334455"},
		"two that would do":   {tabs{"A": one, "B": two}, nil, "", "0/: has the columns in both the worksheets"},
		"one named":           {tabs{"A": two, "Rack 1": one}, nil, "rack 1", "2:a|x"},
		"none of that name":   {tabs{"A": one}, nil, "B", `0/: has no worksheet "B"`},
		"a hidden old copy": {tabs{"Old": two, "New": one},
			func(f *excelize.File) error { return f.SetSheetVisible("Old", false) }, "", "2:a|x"},
		"merged cells": {tabs{"A": {headings, {"a", "x"}, {nil, "y"}, {nil, "z"}}},
			func(f *excelize.File) error { return f.MergeCell("A", "B2", "B3") }, "", "2:a|x 3:a|y 4:|z"},
		"an address that is a number": {tabs{"A": {headings, {"a", 525400123400}}}, nil, "", "2:a|5.254001234E+11"},
	} {
		rows, fault := FromWorkbook(workbook(t, c.tabs, c.change), c.worksheet, wanted)
		if got := show(rows, fault); got != c.want && (fault == nil || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%s gives %s, want %s", name, got, c.want)
		}
	}
}

func TestADamagedWorkbookIsRefused(t *testing.T) {
	whole := workbook(t, map[string][][]any{"A": {{"name", "mac_address"}, {"a", "x"}, {"b", "y"}}}, nil)
	archive, err := zip.NewReader(bytes.NewReader(whole), int64(len(whole)))
	must(t, err)
	// repack changes the worksheet's entry.
	repack := func(change func(*zip.Writer, *zip.File) error) []byte {
		var out bytes.Buffer
		w := zip.NewWriter(&out)
		for _, f := range archive.File {
			if f.Name == "xl/worksheets/sheet2.xml" {
				must(t, change(w, f))
			} else {
				must(t, w.Copy(f))
			}
		}
		must(t, w.Close())
		return out.Bytes()
	}
	cutShort := repack(func(w *zip.Writer, f *zip.File) error {
		var text bytes.Buffer
		content, _ := f.Open()
		_, _ = text.ReadFrom(content)
		to, _ := w.Create(f.Name)
		_, err := to.Write(text.Bytes()[:bytes.LastIndex(text.Bytes(), []byte("<row"))])
		return err
	})
	bomb := repack(func(w *zip.Writer, f *zip.File) error {
		_, err := w.CreateRaw(&zip.FileHeader{Name: f.Name, Method: zip.Deflate, UncompressedSize64: MaxUnpackedBytes + 1})
		return err
	})
	for want, all := range map[string][][]byte{
		"is damaged": {nil, []byte("name,mac_address\n"), whole[:len(whole)/2], cutShort}, "limit of 256 MiB": {bomb},
	} {
		for i, data := range all {
			if got := show(FromWorkbook(data, "", wanted)); !strings.Contains(got, want) {
				t.Errorf("case %d of %q gives %s", i, want, got)
			}
		}
	}
}

func TestNoWrittenCellIsAFormulaAndEachReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"=", "+", "-", "@", "＝", "'", `"`, " ", "\u00a0", ",", ";", "\t", "a", "1", "SUM(A1)"}
	evaluated := regexp.MustCompile(`^[\s\x{a0}]*[=+\-@＝]`)
	for range 3000 {
		var cell string
		for range 1 + random.IntN(4) {
			cell += parts[random.IntN(len(parts))]
		}
		var text strings.Builder
		must(t, WriteCSV(&text, [][]string{{"mac_address", "name"}, {"x", cell}}))
		for _, separator := range ",;\t" { // a spreadsheet takes its locale's
			r := csv.NewReader(strings.NewReader(text.String()))
			r.Comma, r.LazyQuotes, r.FieldsPerRecord = separator, true, -1
			rows, err := r.ReadAll()
			if err != nil || slices.ContainsFunc(slices.Concat(rows...), evaluated.MatchString) {
				t.Fatalf("%q is written as %q, and read with %q as %q: %v", cell, text.String(), separator, rows, err)
			}
		}
		rows, fault := FromCSV(text.String(), wanted)
		if fault != nil || !strings.ContainsAny(cell, ",;\t") && rows[0].Cells[0] != strings.Trim(cell, " \u00a0") {
			t.Fatalf("%q is written as %q, and read as %s", cell, text.String(), show(rows, fault))
		}
	}
}

func FuzzSheet(f *testing.F) {
	f.Add("Title\n\nName;MAC address\n\"a\" ;2.5\" x\n")
	f.Fuzz(func(t *testing.T, text string) {
		rows, fault := FromCSV(text, wanted)
		for i, row := range rows {
			if fault != nil || len(row.Cells) != len(wanted) || i > 0 && row.Number <= rows[i-1].Number {
				t.Fatal(rows, fault)
			}
		}
	})
}
