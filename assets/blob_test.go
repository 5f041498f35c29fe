package assets

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func written(t *testing.T, name string, data []byte, previous *Blob) *Blob {
	t.Helper()
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
	blob, err := FileBlob(t.Context(), name, previous)
	if err != nil || blob.Digest != NewBlob(data).Digest || blob.Size != int64(len(data)) {
		t.Fatalf("got %v and error %v, want the digest and size of what was written", blob, err)
	}
	return blob
}

func readBlob(b *Blob) ([]byte, error) {
	r, err := b.Open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	return io.ReadAll(r)
}

func TestDigest(t *testing.T) {
	const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	if got := NewBlob([]byte("abc")).Digest; got != abc || !IsDigest(got) {
		t.Errorf("got %s, want %s", got, abc)
	}
	for _, other := range []string{"", abc[1:], strings.ToUpper(abc), abc[:30] + "/../" + abc[34:]} {
		if IsDigest(other) {
			t.Errorf("%q passes for a digest", other)
		}
	}
}

func TestSmallFileOutlivesAnEdit(t *testing.T) {
	name := filepath.Join(t.TempDir(), "key")
	blob := written(t, name, []byte("old"), nil)
	written(t, name, []byte("new"), blob)
	inMemory, small := blob.Small()
	if data, err := readBlob(blob); string(data) != "old" || err != nil || !small || string(inMemory) != "old" {
		t.Errorf("got %q, %q and error %v", data, inMemory, err)
	}
}

func TestLargeFileIsHashedOnceAndNeverServedChanged(t *testing.T) {
	name, content := filepath.Join(t.TempDir(), "image"), bytes.Repeat([]byte("x"), maxInMemory+1)
	blob := written(t, name, content, nil)
	if _, small := blob.Small(); small {
		t.Error("it would be put inside a config")
	}
	if again, err := FileBlob(t.Context(), name, blob); again != blob || err != nil {
		t.Errorf("it was hashed again, with error %v", err)
	}
	if data, err := readBlob(blob); !bytes.Equal(data, content) || err != nil {
		t.Errorf("read %d bytes, with error %v", len(data), err)
	}
	written(t, name, append(content, 'y'), blob)
	if _, err := readBlob(blob); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("got error %v, want a refusal to serve other contents", err)
	}
}

func TestOnlyARegularFileIsABlob(t *testing.T) {
	for _, name := range []string{t.TempDir(), os.DevNull, filepath.Join(t.TempDir(), "absent")} {
		if _, err := FileBlob(t.Context(), name, nil); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gets error %v, want one that names it", name, err)
		}
	}
}
