package assets

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var published = func() []byte {
	content := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}()

// mirror is a download site. Its handler is told which request this is, from 0.
type mirror struct {
	*httptest.Server
	mu     sync.Mutex
	ranges []string
}

func newMirror(t *testing.T, handle func(n int, w http.ResponseWriter, r *http.Request)) *mirror {
	m := &mirror{}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		n := len(m.ranges)
		m.ranges = append(m.ranges, r.Header.Get("Range"))
		m.mu.Unlock()
		handle(n, w, r)
	}))
	t.Cleanup(m.Close)
	return m
}

func (m *mirror) asked() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.ranges)
}

func (m *mirror) image() Image {
	return Image{URL: m.URL + "/os/vmlinuz?token=hunter2", SHA256: fmt.Sprintf("%X", sha256.Sum256(published))}
}

func whole(_ int, w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(published))
}

// begin sends the first bytes of an answer that promises them all.
func begin(w http.ResponseWriter, bytes int) {
	w.Header().Set("Content-Length", fmt.Sprint(len(published)))
	_, _ = w.Write(published[:bytes])
	w.(http.Flusher).Flush()
}

func openCache(t *testing.T, folder string) *Cache {
	c := NewCache(folder)
	c.pause = time.Millisecond
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func expectWhole(t *testing.T, c *Cache, image Image) {
	t.Helper()
	f, err := c.Open(t.Context(), image)
	if err != nil {
		t.Error(err)
		return
	}
	defer func() { _ = f.Close() }()
	if got, _ := io.ReadAll(f); !bytes.Equal(got, published) {
		t.Errorf("got %d other bytes", len(got))
	}
}

func expectFailure(t *testing.T, c *Cache, image Image, parts ...string) {
	t.Helper()
	_, err := c.Open(t.Context(), image)
	if _, statErr := os.Stat(c.File(image.Digest())); err == nil || statErr == nil {
		t.Fatal("it can be served")
	}
	for _, part := range append(parts, "/os/vmlinuz") {
		if s := c.Status(image); s.State != ImageFailed || !strings.Contains(s.Problem, part) || strings.Contains(s.Problem, "hunter2") {
			t.Errorf("want a problem with %q and no token, got %+v", part, s)
		}
	}
}

func TestImageIsDownloadedOnceAndThenWorksOffline(t *testing.T) {
	release := make(chan struct{})
	m := newMirror(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		begin(w, len(published)-1)
		<-release
		_, _ = w.Write(published[len(published)-1:])
	})
	folder := filepath.Join(t.TempDir(), "images")
	c := openCache(t, folder)
	var machines sync.WaitGroup
	for range 50 {
		if s := c.Want(m.image()); s.State != ImageDownloading {
			t.Errorf("before its last byte, it is %+v", s)
		}
		machines.Go(func() { expectWhole(t, c, m.image()) })
	}
	close(release)
	machines.Wait()
	if len(m.asked()) != 1 {
		t.Errorf("it was asked for %d times", len(m.asked()))
	}
	m.Close()
	expectWhole(t, openCache(t, folder), m.image())
}

func TestDownloadResumesAfterABreak(t *testing.T) {
	for name, c := range map[string]struct {
		handle func(int, http.ResponseWriter, *http.Request)
		want   []string
	}{
		"cut": {func(n int, w http.ResponseWriter, r *http.Request) {
			if n == 0 {
				begin(w, 1000)
			} else if n < 3 {
				w.WriteHeader(http.StatusBadGateway)
			} else {
				whole(n, w, r)
			}
		}, []string{"", "bytes=1000-", "bytes=1000-", "bytes=1000-"}},
		"no ranges": {func(n int, w http.ResponseWriter, _ *http.Request) {
			begin(w, []int{1000, len(published)}[n])
		}, []string{"", "bytes=1000-"}},
		"labelled as gzip": {func(_ int, w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			begin(w, len(published))
		}, []string{""}},
	} {
		m := newMirror(t, c.handle)
		expectWhole(t, openCache(t, t.TempDir()), Image{URL: m.URL, SHA512: fmt.Sprintf("%x", sha512.Sum512(published))})
		if !slices.Equal(m.asked(), c.want) {
			t.Errorf("%s: the requests had the ranges %q", name, m.asked())
		}
	}
}

func TestPartOfAnEarlierRun(t *testing.T) {
	for name, c := range map[string]struct {
		part []byte
		want []string
	}{
		"intact":   {published[:5000], []string{"bytes=5000-"}},
		"whole":    {published, []string{"bytes=1048576-"}},
		"damaged":  {[]byte("other"), []string{"bytes=5-", ""}},
		"too long": {append(slices.Clone(published), 0), []string{"bytes=1048577-", ""}},
	} {
		m, cache := newMirror(t, whole), openCache(t, t.TempDir())
		if err := os.WriteFile(cache.File(m.image().Digest())+partSuffix, c.part, 0o600); err != nil {
			t.Fatal(err)
		}
		expectWhole(t, cache, m.image())
		if !slices.Equal(m.asked(), c.want) {
			t.Errorf("%s: the requests had the ranges %q", name, m.asked())
		}
	}
}

func TestFailedDownloadLeavesNothingServable(t *testing.T) {
	for want, handle := range map[string]func(int, http.ResponseWriter, *http.Request){
		"correct the digest or the URL": func(_ int, w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>Please log in")) },
		"404 Not Found; correct":        func(_ int, w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) },
		"resumes from byte 1000":        func(_ int, w http.ResponseWriter, _ *http.Request) { begin(w, 1000) },
		"larger than the limit": func(_ int, w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(int64(maxBlob)+1))
		},
	} {
		m, c := newMirror(t, handle), openCache(t, t.TempDir())
		expectFailure(t, c, m.image(), want)
		asked := len(m.asked())
		c.Want(m.image())
		if len(m.asked()) != asked || c.Status(m.image()).State != ImageFailed {
			t.Errorf("%s: the next machine to ask started it again", want)
		}
		corrected := m.image()
		corrected.URL = newMirror(t, whole).URL
		expectWhole(t, c, corrected)
	}
}

func TestSilentSiteIsGivenUp(t *testing.T) {
	m, c := newMirror(t, func(_ int, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), openCache(t, t.TempDir())
	c.silence = time.Millisecond
	expectFailure(t, c, m.image(), "nothing came")
}

func TestPullReplacesADamagedImage(t *testing.T) {
	m, c := newMirror(t, whole), openCache(t, t.TempDir())
	expectWhole(t, c, m.image())
	for _, damage := range []bool{false, true} {
		if damage {
			_ = os.Truncate(c.File(m.image().Digest()), 10)
		}
		c.Pull(m.image())
		c.workers.Wait()
		expectWhole(t, c, m.image())
	}
	if len(m.asked()) != 2 {
		t.Errorf("it was asked for %d times", len(m.asked()))
	}
}

func TestImagePathIsPlain(t *testing.T) {
	for url, want := range map[string]string{
		"https://a.invalid/os/vm%20linuz;1?x=/y": "vm_20linuz_1", "https://a.invalid/..": "image", "https://a.invalid/initrd.img": "initrd.img",
	} {
		if got := (Image{URL: url, SHA256: "AB"}).Path(); got != "/images/ab/"+want {
			t.Errorf("%s is served at %s", url, got)
		}
	}
}

func TestARetryLeavesADeadHTTP2Connection(t *testing.T) {
	var dead sync.Map
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if first, _ := dead.LoadOrStore("first", r.RemoteAddr); first == r.RemoteAddr || r.ProtoMajor != 2 {
			<-r.Context().Done()
			return
		}
		whole(0, w, r)
	}))
	site.EnableHTTP2 = true
	site.StartTLS()
	t.Cleanup(site.Close)
	c := openCache(t, t.TempDir())
	c.silence = time.Second
	c.client.Transport.(*http.Transport).TLSClientConfig = site.Client().Transport.(*http.Transport).TLSClientConfig
	expectWhole(t, c, (&mirror{Server: site}).image())
}
