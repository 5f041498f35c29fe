package assets

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// build checks, resolves and lays out bundles, and stops at the first step with faults.
func build(from Sources, bundles ...Bundle) (m *Manifest, resolved []*Contents, faults []string) {
	fault := func(bundle, field, message string) { faults = append(faults, bundle+": "+field+": "+message) }
	for _, b := range bundles {
		inBundle := func(field, message string) { fault(b.ID, field, message) }
		b.Check(inBundle)
		if faults == nil {
			resolved = append(resolved, b.Resolve(from, inBundle))
		}
	}
	if faults != nil {
		return nil, nil, faults
	}
	m = NewManifest(resolved, fault)
	return m, resolved, faults
}

func manifest(t *testing.T, from Sources, bundles ...Bundle) *Manifest {
	t.Helper()
	m, _, faults := build(from, bundles...)
	if faults != nil {
		t.Fatal(faults)
	}
	return m
}

func oneFile(id string, f File) Bundle { return Bundle{ID: id, Files: []File{f}} }

// folder is a source with these names, in this order, each of which is its own contents.
func folder(names ...string) Sources {
	return Sources{Read: func(string) (files []SourceFile, _ error) {
		for _, name := range names {
			files = append(files, SourceFile{name, NewBlob([]byte(name))})
		}
		return files, nil
	}}
}

func TestManifestOrder(t *testing.T) {
	m := manifest(t, folder("sub/b", "a"),
		Bundle{ID: "pki", Script: "reload", Files: []File{
			{Path: "/z/first", Data: text("a")},
			{Path: "/etc/pki/", Source: "pki", Attributes: Attributes{"400", "etcd", "0232", "cert_t"}},
		}},
		Bundle{ID: "node", Files: []File{{Path: "/a/last file", Data: text("")}}, Script: " \n", Directories: []Directory{
			{Path: "/var/lib/etcd/"}, {"/etc/pki", Attributes{Mode: "0o700"}},
		}})
	sum := func(content string) string { return NewBlob([]byte(content)).Digest }
	want := strings.ReplaceAll(`directory|0700|0|0|-|-|/etc/pki
parent|0755|etcd|232|cert_t|-|/etc/pki/sub
directory|0755|0|0|-|-|/var/lib/etcd
file|0644|0|0|-|`+sum("a")+`|/z/first
file|0400|etcd|232|cert_t|`+sum("a")+`|/etc/pki/a
file|0400|etcd|232|cert_t|`+sum("sub/b")+`|/etc/pki/sub/b
file|0644|0|0|-|`+sum("")+`|/a/last file
script|-|-|-|-|`+sum("reload")+`|pki
`, "|", "\t")
	if string(m.Text()) != want || m.Revision() != sum(want) {
		t.Errorf("got revision %s of\n%s\nwant\n%s", m.Revision(), m.Text(), want)
	}
	if len(slices.Collect(m.Blobs())) != 4 || m.Blob(sum("reload")) == nil || m.Blob(sum("another's")) != nil {
		t.Errorf("it has %d blobs, want its own four, each once", len(slices.Collect(m.Blobs())))
	}
}

func TestRevisionIsTheSameHoweverABundleIsDelivered(t *testing.T) {
	for name, forms := range map[string]struct {
		source Sources
		inline File
	}{
		"tree": {folder("a/b", "a.c", "a-d"), File{Path: "/etc/x", Tree: map[string]Data{
			"a/b": text("a/b"), "a.c": {ContentBase64: new("YS5j")}, "a-d": {Content: new("a-d"), SHA256: NewBlob([]byte("a-d")).Digest},
		}}},
		"empty file": {folder(""), File{Path: "/etc/x", Data: text(""), Attributes: Attributes{Mode: "644", Owner: "0"}}},
	} {
		want, resolved, faults := build(forms.source, oneFile("b", File{Path: "/etc/x", Source: "x"}))
		if faults != nil {
			t.Fatal(faults)
		}
		digested, blobs := resolved[0].Bundle, resolved[0].Blobs()
		for form, m := range map[string]*Manifest{
			"inline":   manifest(t, Sources{}, oneFile("b", forms.inline)),
			"digested": manifest(t, Sources{Find: func(digest string) *Blob { return blobs[digest] }}, *digested),
		} {
			if m.Revision() != want.Revision() {
				t.Errorf("the %s %s gives\n%s\nand its source\n%s", form, name, m.Text(), want.Text())
			}
		}
	}
}

func TestEveryDetailChangesTheRevision(t *testing.T) {
	a, b := File{Path: "/a", Data: text("a")}, File{Path: "/b", Data: text("a")}
	with := func(attributes Attributes) Bundle {
		return oneFile("", File{Path: "/a", Data: text("a"), Attributes: attributes})
	}
	seen := map[string]int{}
	for i, bundle := range []Bundle{
		{}, oneFile("", a), oneFile("", b), oneFile("", File{Path: "/a", Data: text("b")}),
		{Files: []File{a, b}}, {Files: []File{b, a}}, {Files: []File{a}, Script: "x"}, {Files: []File{a}, Script: "y"},
		with(Attributes{Mode: "0600"}), with(Attributes{Owner: "1"}), with(Attributes{Group: "1"}), with(Attributes{SELinux: "etc_t"}),
	} {
		revision := manifest(t, Sources{}, bundle).Revision()
		if j, taken := seen[revision]; taken {
			t.Errorf("bundles %d and %d have one revision", j, i)
		}
		seen[revision] = i
	}
}

func TestFaultsOfSourcesAndClashes(t *testing.T) {
	source := func(at string) Bundle { return oneFile("a", File{Path: at, Source: "x"}) }
	file := func(id, at string) Bundle { return oneFile(id, File{Path: at, Data: text("")}) }
	directory := func(id string, mode Mode) Bundle {
		return Bundle{ID: id, Directories: []Directory{{"/x", Attributes{Mode: mode}}}}
	}
	other := strings.Repeat("0", 64)
	var many []string
	for i := range maxEntries {
		many = append(many, strconv.Itoa(i))
	}
	for _, test := range []struct {
		from    Sources
		bundles []Bundle
		want    string
	}{
		{Sources{}, []Bundle{source("/x")}, "a: files[0].source: names a file beside the definition"},
		{Sources{Read: func(string) ([]SourceFile, error) { return nil, errors.New("gone") }}, []Bundle{source("/x")}, "a: files[0].source: gone"},
		{folder(), []Bundle{source("/x")}, "a: files[0].source: is a folder with no files"},
		{folder(""), []Bundle{source("/x/")}, "a: files[0].path: ends in /"},
		{folder("a\nb"), []Bundle{source("/x")}, `a: files[0].source: "/x/a\nb" contains a control character`},
		{folder("pilotlight/config"), []Bundle{source("/var/lib")}, `a: files[0].source: "/var/lib/pilotlight/config" is reserved`},
		{folder(many...), []Bundle{source("/x")}, "a: files[0]: takes a machine past the limit"},
		{folder(""), []Bundle{oneFile("a", File{Path: "/x", Source: "x", Data: Data{SHA256: other}})}, "a: files[0].sha256: is not the SHA-256"},
		{Sources{}, []Bundle{oneFile("a", File{Path: "/x", Data: Data{Content: new(""), SHA256: other}})}, "a: files[0].sha256: is not the SHA-256"},
		{Sources{}, []Bundle{oneFile("a", File{Path: "/x", Tree: map[string]Data{"y": {SHA256: other}}})}, "a: files[0].tree.y.sha256: names contents"},
		{Sources{}, []Bundle{file("a", "/x"), file("b", "/x")}, `b: files[0].path: /x is also claimed by files[0] of bundle "a"`},
		{Sources{}, []Bundle{file("a", "/x"), directory("b", "")}, "b: directories[0].path: /x is also claimed"},
		{Sources{}, []Bundle{file("a", "/x/y/z"), file("b", "/x")}, `a: files[0].path: /x/y/z is below /x, which bundle "b" makes a file`},
		{Sources{}, []Bundle{directory("a", "0700"), directory("b", "0755")}, "b: directories[0].path: /x is also claimed"},
		{Sources{}, []Bundle{directory("a", ""), directory("b", "755")}, ""},
		{folder("y"), []Bundle{source("/x"), file("b", "/x/y")}, "b: files[0].path: /x/y is also claimed"},
		{folder("y"), []Bundle{source("/x"), file("b", "/x/z"), directory("c", "0700")}, ""},
	} {
		_, _, faults := build(test.from, test.bundles...)
		if got := strings.Join(faults, "\n"); len(faults) != min(1, len(test.want)) || !strings.HasPrefix(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

// Whatever passes the checks is read back from the manifest's text, as a node
// splits it, to the same paths; and a disk laid out from that text is confirmed.
func FuzzManifest(f *testing.F) {
	for at := range destinations() {
		f.Add(at[:min(len(at), 60)], "sub/name", "0o640", "etcd")
	}
	f.Add("/a", "", "", "007")
	f.Fuzz(func(t *testing.T, at, name, mode, owner string) {
		file := File{Path: at, Data: text("x"), Attributes: Attributes{Mode: Mode(mode), Owner: owner}}
		if name != "" {
			file.Data, file.Tree = Data{}, map[string]Data{name: text("x")}
		}
		m, _, faults := build(Sources{}, oneFile("b", file))
		if faults != nil {
			return
		}
		var disk []Measurement
		for line := range strings.Lines(string(m.Text())) {
			v := strings.FieldsFunc(line, func(r rune) bool { return r == '\t' || r == '\n' })
			if len(v) != 7 || len(v[1]) != 4 || !strings.HasPrefix(v[6]+"/", path.Clean(at)+"/") || Reserved(v[6]) {
				t.Fatalf("the line %q is malformed, or leaves %q for another place", line, at)
			}
			disk = append(disk, Measurement{Type: v[0], Mode: v[1], UID: v[2], User: v[2], GID: v[3], Digest: v[5], Path: v[6]})
		}
		if got := fmt.Sprint(m.Compare(disk)); got != "[]" || len(m.Compare(nil)) != 1 {
			t.Fatalf("its own layout differs in %s, and an empty disk in %s", got, m.Compare(nil))
		}
	})
}
