//go:build limits

package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const (
	kib, mib, gib = 1 << 10, 1 << 20, 1 << 30

	butane = "variant: fcos\nversion: 1.5.0\n"
)

// measured runs a case, and logs the most memory that the process had meanwhile.
func measured(t *testing.T, name string, run func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		debug.FreeOSMemory()
		st.Must(t, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
		run(t)
		t.Log(regexp.MustCompile(`VmHWM:.*`).FindString(st.Read(t, "/proc/self/status")))
	})
}

func padded(text string, size int) string { return text + strings.Repeat("x", size-len(text)) }

func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func group(more string) st.Files {
	return st.Files{"groups/g.yaml": "profile: p\nrelease: always\n" + more}
}

func config(text string) st.Files {
	return group("").With(st.Files{"profiles/p.yaml": "ignition_id: a.yaml", "ignition/a.yaml": butane + text})
}

func generic(text string) st.Files {
	return group("").With(st.Files{"profiles/p.yaml": "generic_id: a", "generic/a": text})
}

func bundle(text string) st.Files {
	return group("bundles: [b]").With(st.Files{"bundles/b.yaml": text})
}

const headings = "name,unused\n"

func rows(definition, rows string) st.Files {
	return st.Files{"groups/g.yaml": "for_each: a.csv\nid: '{{.name}}'\nselector: {n: '{{.name}}'}\nprofile: p\n" + definition,
		"a.csv": headings + rows}
}

func check(t *testing.T, files st.Files, more func(dir string)) definitions.Faults {
	dir := t.TempDir()
	st.Write(t, dir, st.Files{"profiles/p.yaml": "name: p"}.With(files))
	if more != nil {
		more(dir)
	}
	_, faults := catalog.Check(t.Context(), datadir.Dir{Path: dir}, "", ignition.NewRenderer())
	return faults.Errors()
}

func TestLimitsOfDefinitions(t *testing.T) {
	const inline = "storage: {files: [{path: /a, contents: {inline: "
	for _, c := range []struct {
		name        string
		under, over int
		says        string
		files       func(n int) st.Files
	}{
		{"a definition's file", 4 * mib, 4*mib + 1, "4 MiB", func(n int) st.Files {
			return st.Files{"groups/g.yaml": padded("profile: p\nmetadata:\n  a: ", n)}
		}},
		{"nesting", 64, 65, "64", func(n int) st.Files {
			return group("metadata: " + strings.Repeat("{a: ", n-1) + "1" + strings.Repeat("}", n-1))
		}},
		{"expanded values", 498, 500, "500000 values", func(n int) st.Files {
			return group("metadata: {a: &a [" + strings.Repeat("1,", 999) + "], b: [" + strings.Repeat("*a,", n) + "]}")
		}},
		{"expanded text", 15, 16, "16 MiB", func(n int) st.Files {
			return group("metadata: {a: &a " + padded("", mib-100) + ", b: [" + strings.Repeat("*a,", n) + "]}")
		}},
		{"a sheet's rows", 200_000, 200_001, "200000 rows", func(n int) st.Files { return rows("", repeated(n, "%d\n")) }},
		{"a sheet", 64 * mib, 64*mib + 1, "64 MiB", func(n int) st.Files { return rows("", padded("a,", n-len(headings))) }},
		{"the values of a for_each", 9_900, 10_000, "10000000 values", func(n int) st.Files {
			return rows("metadata: {a: ["+strings.Repeat("1,", 1000)+"]}", repeated(n, "%d\n"))
		}},
		{"the text of a for_each", 255, 258, "256 MiB", func(n int) st.Files {
			return rows("metadata: {a: '{{.name}}"+padded("", mib)+"'}", repeated(n, "%d\n"))
		}},
		{"a template", 16 * mib, 16*mib + 1, "16 MiB", func(n int) st.Files { return generic(padded("", n)) }},
		{"a Butane config", 16 * mib, 16*mib + 1, "16 MiB", func(n int) st.Files {
			return config(padded(inline, n-len(butane)-4) + "}}]}")
		}},
		{"a Butane config of many files", 16 * mib / 200, 16*mib/200 + 9000, "16 MiB", func(n int) st.Files {
			return config("storage:\n  files:\n" + repeated(n, "  - {path: /%06d, contents: {inline: "+padded("", 155)+"}}\n"))
		}},
		{"Butane's aliases", 14, 16, "aliases are expanded", func(n int) st.Files {
			return config(inline + "&a " + padded("", mib) + "}}" + repeated(n, ",{path: /a%d, contents: {inline: *a}}") + "]}")
		}},
		{"output", 16 * kib, 16*kib + 1, "16 MiB", func(n int) st.Files {
			return generic(fmt.Sprintf("{{range %d}}%s{{end}}", n, padded("", kib)))
		}},
		{"what functions make", 134, 135, "128 MiB", func(n int) st.Files {
			return generic(fmt.Sprintf(`{{range %d}}{{$a := printf "%%1000000d" 1}}{{end}}`, n))
		}},
		{"steps", mib - 9, mib, "million steps", func(n int) st.Files { return generic(fmt.Sprintf("{{range %d}}{{end}}", n)) }},
		{"blocks", 20_000, 20_001, "20,000 blocks", func(n int) st.Files {
			return generic(strings.Repeat("{{if 1}}", n) + strings.Repeat("{{end}}", n))
		}},
		{"calls", 50_000, 50_001, "50,000 deep", func(n int) st.Files {
			text := []byte(`{{template "1"}}`)
			for i := 1; i < n; i++ {
				text = fmt.Appendf(text, `{{define "%d"}}{{template "%d"}}{{end}}`, i, i+1)
			}
			return generic(string(text) + fmt.Sprintf(`{{define "%d"}}a{{end}}`, n))
		}},
		{"includes", 32, 33, "32 deep", func(n int) st.Files {
			files := generic(`{{include "1" .}}`).With(st.Files{fmt.Sprint("generic/", n): "a"})
			for i := 1; i < n; i++ {
				files[fmt.Sprint("generic/", i)] = fmt.Sprintf(`{{include "%d" .}}`, i+1)
			}
			return files
		}},
		{"local files", 16*mib - kib, 16*mib + kib, "16 MiB", func(n int) st.Files {
			return config("storage: {trees: [{local: t}]}").With(st.Files{"ignition/t/a": padded("\xff", n/2), "ignition/t/b": padded("\xff", n/2)})
		}},
		{"paths", 10_000, 10_001, "10000 paths", func(n int) st.Files { return bundle("files:\n" + repeated(n, "- {path: /%d, content: a}\n")) }},
		{"a path", 1024, 1025, "1,024 bytes", func(n int) st.Files {
			return bundle("files: [{content: a, path: " + padded(strings.Repeat(padded("/", 100), 10), n) + "}]")
		}},
		{"a command", 64 * kib, 64*kib + 1, "64 KiB", func(n int) st.Files {
			return st.Files{"bootstraps/b.yaml": "members: 1\ncommand: " + padded("", n)}
		}},
		{"a health command", 64 * kib, 64*kib + 1, "64 KiB", func(n int) st.Files {
			return st.Files{"bootstraps/b.yaml": "members: 1\ncommand: a\nhealth: " + padded("", n)}
		}},
		{"a drain", 64 * kib, 64*kib + 1, "64 KiB", func(n int) st.Files {
			return st.Files{"bootstraps/b.yaml": "members: 1\ncommand: a\ndrain: " + padded("", n)}
		}},
		{"an on_change", 64 * kib, 64*kib + 1, "64 KiB", func(n int) st.Files {
			return bundle("script: a\non_change: " + padded("", n))
		}},
		{"a probe", 64 * kib, 64*kib + 1, "64 KiB", func(n int) st.Files {
			return st.Files{"bootstraps/b.yaml": "members: 1\ncommand: a\nready: " + padded("", n)}
		}},
	} {
		measured(t, c.name, func(t *testing.T) {
			if faults := check(t, c.files(c.under), nil); len(faults) > 0 {
				t.Errorf("at %d: %.400v", c.under, faults)
			}
			st.Contains(t, fmt.Sprintf("%.900v", check(t, c.files(c.over), nil)), c.says)
		})
	}
}

func TestLimitsOfSources(t *testing.T) {
	files := bundle("files: [{path: /a, source: s}]").With(st.Files{"bundles/s/a": ""})
	measured(t, "entries", func(t *testing.T) {
		folders := func(n int) func(string) {
			return func(dir string) {
				for i := range n {
					st.Must(t, os.Mkdir(filepath.Join(dir, "bundles/s", fmt.Sprint(i)), 0o755))
				}
			}
		}
		st.Must(t, check(t, files, folders(99_998)).Err())
		st.Contains(t, fmt.Sprint(check(t, files, folders(100_001))), "100000")
	})
	measured(t, "a file", func(t *testing.T) {
		size := func(n int64) func(string) { return func(dir string) { st.Must(t, os.Truncate(dir+"/bundles/s/a", n)) } }
		st.Must(t, check(t, files, size(16*gib)).Err())
		st.Contains(t, fmt.Sprint(check(t, files, size(16*gib+1))), "16 GiB")
	})
	measured(t, "faults", func(t *testing.T) {
		under, over := check(t, group(repeated(100, "a%d: 1\n")), nil), check(t, group(repeated(102, "a%d: 1\n")), nil)
		if len(under) != 100 || len(over) != 101 || !strings.Contains(over.Error(), "more than 100 faults") {
			t.Errorf("it lists %d faults of 100, and %d of 102: %v", len(under), len(over), over[len(over)-1])
		}
	})
}

func TestLimitsOfWhatIgnitionDelivers(t *testing.T) {
	delivered := func(sizes ...int) (count int) {
		files := st.Cluster(1).With(st.Files{"bundles/pki.yaml": "files: [{path: /a, source: s/}]"})
		for i, size := range sizes {
			files[fmt.Sprint("bundles/s/", i)] = padded(fmt.Sprint(i), size)
		}
		node := st.Start(t, files).Node(st.MAC(1), "127.0.0.1")
		st.Must(t, node.Ignite(t.Context()))
		for name := range node.Files {
			count += strings.Count(name, "/staged/")
		}
		return count
	}
	full := slices.Repeat([]int{256 * kib}, 16)
	if under, large, more := delivered(full...), delivered(256*kib+1), delivered(append(full, 2)...); under != 16 || large != 0 || more != 16 {
		t.Errorf("it delivers %d files of 16, %d that are too large, and %d of 17", under, large, more)
	}
}
