package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// archiveOf returns an archive of the header and of empty entries with those names.
func archiveOf(t *testing.T, header string, names ...string) []byte {
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	archive := tar.NewWriter(zipped)
	must(t, add(archive, headerEntry, strings.NewReader(header)))
	for _, name := range names {
		must(t, add(archive, name, strings.NewReader("")))
	}
	must(t, errors.Join(archive.Close(), zipped.Close()))
	return file.Bytes()
}

func TestVerifyRefusesWhatIsNotAWholeBackup(t *testing.T) {
	const header = `{"format": 1}`
	required := []string{"records", "keys/ca.key", "keys/ca.crt", "keys/admin.token"}
	whole := archiveOf(t, header, append(required, "keys/webhook.secret", "blobs/"+strings.Repeat("a", 64))...)
	_, err := Verify(bytes.NewReader(whole))
	must(t, err)

	invalid := map[string][]byte{
		"not a backup":       []byte("text"),
		"cut short":          whole[:len(whole)-1],
		"version 9 or later": archiveOf(t, `{"format": 99, "version": "9"}`, required...),
	}
	for i, name := range required {
		invalid["lacks "+name] = archiveOf(t, header, slices.Concat(required[:i], required[i+1:])...)
	}
	for _, name := range []string{"../ca.key", "/records", "keys/in-etcd", "blobs/kernel", "pilotlight.db.format1"} {
		invalid[`contains "`+name] = archiveOf(t, header, append(required, name)...)
	}
	for want, file := range invalid {
		if _, err := Verify(bytes.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}
