package assets

import (
	"fmt"
	"testing"
)

func TestCompare(t *testing.T) {
	m := manifest(t, Sources{}, Bundle{
		Script:      "scripts and a tree's folders are not measured",
		Directories: []Directory{{Path: "/d"}},
		Files:       []File{{Path: "/t", Tree: map[string]Data{"key": text("x")}, Attributes: Attributes{"0400", "etcd", "232", "cert_t"}}},
	})
	for _, test := range []struct {
		change func(*Measurement)
		want   string
	}{
		{func(*Measurement) {}, ""},
		{func(f *Measurement) { f.SELinux = "" }, ""},
		{func(f *Measurement) { f.UID, f.Group = "1", "UNKNOWN" }, ""},
		{func(f *Measurement) { f.Path = "/t/other" }, "/t/key is missing"},
		{func(f *Measurement) { f.Type = "symbolic link" }, "/t/key is a symbolic link, not a file"},
		{func(f *Measurement) { f.Digest = "" }, "/t/key has other contents"},
		{func(f *Measurement) { f.Mode = "4400" }, "/t/key has mode 4400, not 0400"},
		{func(f *Measurement) { f.Mode = "" }, "/t/key has mode 0000, not 0400"},
		{func(f *Measurement) { f.User, f.UID = "root", "0" }, "/t/key belongs to root (0), not to user etcd"},
		{func(f *Measurement) { f.Group, f.GID = "232", "0" }, "/t/key has group 232 (0), not 232"},
		{func(f *Measurement) { f.SELinux = "etc_t" }, "/t/key is labelled etc_t, not cert_t"},
	} {
		file := Measurement{"/t/key", "file", "400", "998", "232", "etcd", "etcd", "cert_t", NewBlob([]byte("x")).Digest}
		test.change(&file)
		directory := Measurement{Path: "/d", Type: "directory", Mode: "755", UID: "0", GID: "0", SELinux: "var_t"}
		if got := fmt.Sprint(m.Compare([]Measurement{file, directory})); got != "["+test.want+"]" {
			t.Errorf("got %s, want %q", got, test.want)
		}
	}
	if got, want := fmt.Sprint(m.Compare(nil)), "[/d is missing /t/key is missing]"; got != want {
		t.Errorf("an empty disk gives %s, want %s", got, want)
	}
}
