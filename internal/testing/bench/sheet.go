//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

const sheetRows = 100_000

// sheetOf returns a vendor's sheet, in which the machine that has the middle row is in a rack of this name.
func (b *bench) sheetOf(format, rack string) []byte {
	rows := [][]any{{"Delivery note"}, {}, {"Name", "MAC Address", "Role", "Rack", "Serial Number", "BMC Password"}}
	for n := range sheetRows {
		rows = append(rows, []any{nameOf(n), strings.ToUpper(macOf(n).String()), n % profileCount, fmt.Sprint("r", n/40),
			fmt.Sprint("SN", n), fmt.Sprint("password", n)})
	}
	rows[3+sheetRows/2][3] = rack
	if format == "csv" {
		var text []byte
		for _, row := range rows {
			for _, cell := range row {
				text = fmt.Append(text, cell, ";")
			}
			text = append(text, "\r\n"...)
		}
		return text
	}
	book := excelize.NewFile()
	for i, row := range rows {
		b.check(book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &row))
	}
	data, err := book.WriteToBuffer()
	b.check(err)
	return data.Bytes()
}

func (b *bench) sheet() {
	for _, format := range []string{"csv", "xlsx"} {
		name, edited := "/data/sheets/rack."+format, b.sheetOf(format, "moved")
		site := b.site("sheet-"+format, fleetOf(0, plain), files{
			name: string(b.sheetOf(format, "first")),
			"data/groups/rack.yaml": "for_each: sheets/rack." + format + "\nid: '{{.name}}'\nprofile: 'node{{.role}}'\n" +
				"selector: {mac: '{{.mac_address}}'}\nmetadata: {hostname: '{{.name}}', rack: '{{.rack}}'}\n",
		})
		var slowest time.Duration
		var server *process
		for range b.rounds {
			b.stopAll()
			b.check(os.RemoveAll(site + "/state")) // a first start has the most to record
			began := time.Now()
			server = b.startPilotlight(site)
			c, err := dial(server.address)
			b.check(err)
			b.check(repeated.ask(c, sheetRows-1, false))
			slowest = max(slowest, time.Since(began))
		}
		b.atMost("seconds from the start with 100,000 rows of "+format+" to the last one's config, at worst",
			slowest.Seconds(), 10)
		fmt.Printf("       its memory is then %d MB\n", server.memory()/1e6)

		b.check(os.WriteFile(site+"/edited", edited, 0o644))
		b.editOneRow(server, site+"/edited", site+name)
	}
}

func (b *bench) editOneRow(server *process, edited, sheet string) {
	list := func() []definitions.Object {
		all, err := b.api(server).List(b.t.Context(), definitions.KindGroup)
		b.check(err)
		return all
	}
	before, began := list(), time.Now()
	b.check(os.Rename(edited, sheet))
	for served := ""; !strings.Contains(served, "RACK=moved"); time.Sleep(20 * time.Millisecond) {
		response, err := http.Get("http://" + server.address + "/metadata?mac=" + macOf(sheetRows/2).String())
		b.check(err)
		body, err := io.ReadAll(response.Body)
		b.check(errors.Join(err, response.Body.Close(), b.t.Context().Err()))
		served = string(body)
	}
	b.atMost("seconds until an edit of one row is served", time.Since(began).Seconds(), 10)
	changed, after := 0, list()
	for i := range after {
		if len(after) != len(before) || !reflect.DeepEqual(before[i], after[i]) {
			changed++
		}
	}
	b.judge("groups that the edit has changed", float64(changed), changed == 1 && len(after) == sheetRows, "1")
}
