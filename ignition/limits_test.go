package ignition

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestATemplateCannotTakeTheServersMemory(t *testing.T) {
	const megabyte = `{{$m := printf "%1000000s" ""}}`
	nested := func(n int, inner string) string {
		return strings.Repeat("{{if 1}}", n) + inner + strings.Repeat("{{end}}", n)
	}
	aliases := func(n int) string {
		text := "storage:\n  files:\n  - {path: /a, contents: {inline: &big " + strings.Repeat("x", 1<<20) + "}}\n"
		for i := range n {
			text += fmt.Sprintf("  - {path: /a%d, contents: {inline: *big}}\n", i)
		}
		return text
	}
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 8))
	}
	for name, c := range map[string]struct{ template, want string }{
		"doubling":           {`{{$s := "x"}}{{range 40}}{{$s = printf "%s%s" $s $s}}{{end}}`, "limit of 16 MiB"},
		"doubling by print":  {`{{$s := "x"}}{{range 40}}{{$s = print $s $s}}{{end}}`, "limit of 16 MiB"},
		"growth by encoding": {`{{$s := "x"}}{{range 99}}{{$s = b64enc $s}}{{end}}`, "limit of 16 MiB"},
		"growth by quoting":  {`{{$s := "x"}}{{range 99}}{{$s = (quote $s)}}{{end}}`, "limit of 16 MiB"},
		"many arguments":     {megabyte + "{{len (js " + strings.Repeat("$m ", 9000) + ")}}", "limit of 16 MiB"},
		"one argument often": {megabyte + `{{len (printf "` + strings.Repeat("%[1]s", 9000) + `" $m)}}`, "limit of 16 MiB"},
		"widths":             {`{{len (printf "` + strings.Repeat("%[1]*[1]d", 9000) + `" 1000000)}}`, "limit of 16 MiB"},
		"many copies":        {megabyte + `{{range 9000}}{{$c := print $m 1}}{{end}}`, "limit of 128 MiB"},
		"many comparisons":   {megabyte + `{{range 900000}}{{if eq $m $m}}{{end}}{{end}}`, "a million steps"},
		"silent actions":     {"{{range 900000}}" + strings.Repeat("{{$a := 1}}", 9000) + "{{end}}", "a million steps"},
		"nesting":            {nested(500_000, ""), "limit of 20,000 blocks"},
		"one block too many": {nested(maxBlocks+1, ""), "limit of 20,000 blocks"},
		"the most blocks":    {nested(maxBlocks, ""), ""},
		"recursion":          {`{{define "a"}}` + nested(9, `{{template "a"}}`) + `{{end}}{{template "a"}}`, "limit of 50,000 deep"},
		"deep includes":      {`{{define "a"}}` + nested(19_000, `{{include "a" .}}`) + `{{end}}{{include "a" .}}`, "limit of 50,000 deep"},
		"aliases":            {aliases(200), "once its aliases are expanded"},
		"a few aliases":      {aliases(2), ""},
		"aliases of lists":   {laughs, "once its aliases are expanded"},
		"an alias of itself": {"a: &a [*a]", "once its aliases are expanded"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			req := sampleRequest(t, "a.yaml", butaneHead+c.template, "")
			runtime.ReadMemStats(&before)
			_, err := NewRenderer().Render(req)
			runtime.ReadMemStats(&after)
			if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %.300v, want %q", err, c.want)
			}
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 600 {
				t.Errorf("it allocated %d MiB in all", allocated)
			}
		})
	}
}
