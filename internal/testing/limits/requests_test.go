//go:build limits

package limits

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestLimitsOfRequests(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	for _, c := range []struct {
		name            string
		under, over     int
		served, refused int
		status          func(n int) int
	}{
		{"headers", 16*kib - 200, 16*kib + 1, 200, 431, func(n int) int { return s.Get("/", "A", padded("", n)).Status }},
		{"a query", 2 * kib, 2*kib + 1, 200, 400, func(n int) int { return s.Get("/ipxe?" + padded("mac="+st.MAC(1)+"&a=", n)).Status }},
		{"a report", 40 * mib, 40*mib + 1, 200, 413, func(n int) int {
			line := "path\tfile\t644\t0\t0\ta\ta\t-\t-\t/a\n"
			reply, err := node.Call(t.Context(), http.MethodPost, "/node/v1/report", padded(node.NextReport(strings.Repeat(line, n/len(line)-99)), n))
			st.Must(t, err)
			return reply.Status
		}},
		{"an API request", 64*mib - 1, 64*mib + 1, 201, 413, func(n int) int {
			const body = `{"files": [{"path": "/a", "content": "`
			return s.API(http.MethodPut, "/bundles/b", padded(body, n-4)+`"}]}`).Status
		}},
	} {
		measured(t, c.name, func(t *testing.T) {
			if under, over := c.status(c.under), c.status(c.over); under != c.served || over != c.refused {
				t.Errorf("the statuses are %d and %d", under, over)
			}
		})
	}
}

// pausing sends the first part of a request, waits, and sends the rest. It waits again before it reads the reply.
func pausing(t *testing.T, url, first, rest string, sending, reading time.Duration) error {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	st.Must(t, err)
	defer conn.Close()
	_, _ = io.WriteString(conn, first)
	time.Sleep(sending) // which is what is being tried
	_, _ = io.WriteString(conn, rest)
	time.Sleep(reading)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode/100 != 2 {
		return fmt.Errorf("status %s", response.Status)
	}
	return err
}

func TestLimitsOfPauses(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	st.Write(t, s.Config.AssetsPath, st.Files{"image": ""})
	st.Must(t, os.Truncate(s.Config.AssetsPath+"/image", gib))
	put := "PUT /api/v1/profiles/p HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 2\r\nAuthorization: Bearer " + s.Token + "\r\n\r\n{"
	var all sync.WaitGroup
	for _, by := range []time.Duration{-4 * time.Second, 4 * time.Second} {
		for name, try := range map[string]func() error{
			"in its head": func() error {
				return pausing(t, s.BootURL, "GET / HTTP/1.1\r\n", "Host: a\r\n\r\n", 30*time.Second+by, 0)
			},
			"in its body": func() error { return pausing(t, s.APIURL, put, "}", 30*time.Second+by, 0) },
			"in reading": func() error {
				return pausing(t, s.BootURL, "GET /assets/image HTTP/1.1\r\nHost: a\r\n\r\n", "", 0, time.Minute+2*by)
			},
		} {
			all.Go(func() {
				if err := try(); (err == nil) != (by < 0) {
					t.Errorf("a pause %s of the limit and %s gives %v", name, by, err)
				}
			})
		}
	}
	all.Wait()
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLimitsOfUploadsAndImages(t *testing.T) {
	hash := sha256.New()
	_, _ = io.CopyN(hash, zeros{}, 16*gib)
	digest := fmt.Sprintf("%x", hash.Sum(nil))
	measured(t, "an upload", func(t *testing.T) {
		s := st.Start(t, nil)
		upload := func(size int64) int {
			r, err := http.NewRequestWithContext(t.Context(), http.MethodPut, s.APIURL+"/api/v1/blobs/"+digest, io.LimitReader(zeros{}, size))
			st.Must(t, err)
			r.ContentLength = size
			r.Header.Set("Authorization", "Bearer "+s.Token)
			response, err := http.DefaultClient.Do(r)
			st.Must(t, err)
			st.Must(t, response.Body.Close())
			return response.StatusCode
		}
		if over, under := upload(16*gib+1), upload(16*gib); under/100 != 2 || over != http.StatusRequestEntityTooLarge {
			t.Errorf("the statuses are %d and %d", under, over)
		}
	})
	measured(t, "an image", func(t *testing.T) {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			size := 16*gib + int64(len(r.URL.RawQuery))
			w.Header().Set("Content-Length", fmt.Sprint(size))
			_, _ = io.CopyN(w, zeros{}, size)
		}))
		defer site.Close()
		open := func(url string) error {
			cache := assets.NewCache(t.TempDir())
			defer cache.Close()
			f, err := cache.Open(t.Context(), assets.Image{URL: url, SHA256: digest})
			if err != nil {
				return err
			}
			return f.Close()
		}
		st.Contains(t, fmt.Sprint(open(site.URL+"/a?1")), "16 GiB")
		st.Must(t, open(site.URL+"/a"))
	})
}

func TestLimitsOfDownloads(t *testing.T) {
	var open, asked atomic.Int64
	release := make(chan struct{})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch kind, n, _ := strings.Cut(r.URL.Path[1:], "/"); {
		case kind == "held":
			if open.Add(1) > 4 {
				t.Error("more than four are open")
			}
			<-release
			open.Add(-1)
		case kind == "failing" && fmt.Sprint(asked.Add(1)) <= n:
			w.WriteHeader(http.StatusServiceUnavailable)
		case kind == "silent" && asked.Add(1) == 1:
			pause, _ := time.ParseDuration(n)
			time.Sleep(pause) // which is what is being tried
		}
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	defer site.Close()
	cache := assets.NewCache(t.TempDir())
	defer cache.Close()
	image := func(path string) assets.Image { return assets.Image{URL: site.URL + path, SHA256: st.Digest(path)} }
	fetch := func(path string) (tries int64, ok bool) {
		asked.Store(0)
		f, err := cache.Open(t.Context(), image(path))
		return asked.Load(), err == nil && f.Close() == nil
	}
	for i := range 5 {
		cache.Want(image(fmt.Sprint("/held/", i)))
	}
	st.Eventually(t, "four downloads", func() bool { return open.Load() == 4 })
	close(release)
	for path, want := range map[string]string{
		"/held/4": "0 true", "/failing/2": "3 true", "/failing/3": "3 false", "/silent/56s": "1 true", "/silent/64s": "2 true",
	} {
		if tries, ok := fetch(path); fmt.Sprint(tries, " ", ok) != want {
			t.Errorf("%s took %d tries, and its success is %t", path, tries, ok)
		}
	}
}
