package blobs

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func digestOf(text string) string { return assets.NewBlob([]byte(text)).Digest }

// putOld uploads a blob that is past its GracePeriod.
func putOld(t *testing.T, f *Folder, text string) string {
	digest, then := digestOf(text), time.Now().Add(-2*GracePeriod)
	must(t, f.Put(t.Context(), digest, strings.NewReader(text)))
	must(t, os.Chtimes(f.file(digest), then, then))
	return digest
}

func TestABadUploadLeavesNothing(t *testing.T) {
	f := Open(t.Context(), t.TempDir(), nil)
	for name, test := range map[string]struct {
		digest string
		body   io.Reader
		want   definitions.Reason
	}{
		"other contents":    {digestOf("a"), strings.NewReader("b"), definitions.Invalid},
		"a path":            {"../a", strings.NewReader("a"), definitions.Invalid},
		"a lost connection": {digestOf("a"), iotest.ErrReader(io.ErrUnexpectedEOF), definitions.Truncated},
	} {
		refusal, ok := errors.AsType[*definitions.Refusal](f.Put(t.Context(), test.digest, test.body))
		if left, _ := os.ReadDir(f.path); !ok || refusal.Reason != test.want || len(left) > 0 {
			t.Errorf("%s: got %v, and it left %v", name, refusal, left)
		}
	}
}

func TestADamagedBlobIsMissingUntilItIsUploadedAgain(t *testing.T) {
	f := Open(t.Context(), t.TempDir(), nil)
	used := map[string]bool{putOld(t, f, "a"): true}
	must(t, os.WriteFile(f.file(digestOf("a")), []byte("b"), 0o600))
	if f.Pinned(func() map[string]bool { return used }, func() error { return nil }) == nil {
		t.Error("a backup could be made without it")
	}
	putOld(t, f, "a")
	if missing := f.Missing(used); len(missing) > 0 {
		t.Errorf("%v is still missing", missing)
	}
}

func TestSweepRemovesOnlyWhatIsOldUnusedAndUnpinned(t *testing.T) {
	f := Open(t.Context(), t.TempDir(), nil)
	used, wanted, unused := putOld(t, f, "used"), putOld(t, f, "wanted"), putOld(t, f, "unused")
	must(t, f.Put(t.Context(), digestOf("new"), strings.NewReader("new")))
	f.Want(wanted)
	all := map[string]bool{used: true, wanted: true, unused: true, digestOf("new"): true}

	must(t, f.Pinned(func() map[string]bool { return all }, func() error { return f.Sweep(nil) }))
	if missing := f.Missing(all); len(missing) > 0 {
		t.Fatalf("%v went while pinned", missing)
	}
	must(t, f.Sweep(map[string]bool{used: true}))
	if missing := f.Missing(all); !slices.Equal(missing, []string{unused}) {
		t.Errorf("%v went, want %s", missing, unused)
	}
}

func TestLinkNeverLeavesEarlierContents(t *testing.T) {
	f, folder := Open(t.Context(), t.TempDir(), nil), t.TempDir()
	a := putOld(t, f, "a")
	must(t, f.Link(folder, map[string]string{"kept": a, "os/deleted": a, "replaced": a}))
	must(t, f.Link(folder, map[string]string{"kept": a, "replaced": digestOf("not here yet")}))
	if left, _ := os.ReadDir(folder); len(left) != 1 || left[0].Name() != "kept" {
		t.Errorf("the folder has %v", left)
	}
}

func TestOpenRemovesUploadsThatACrashCutShort(t *testing.T) {
	f := Open(t.Context(), t.TempDir(), nil)
	kept := putOld(t, f, "a")
	must(t, os.WriteFile(f.file(durable.TempPrefix+"1"), nil, 0o600))
	if left, _ := os.ReadDir(Open(t.Context(), f.path, nil).path); len(left) != 1 || left[0].Name() != kept {
		t.Errorf("the folder has %v", left)
	}
}
