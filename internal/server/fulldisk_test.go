//go:build linux && e2e

package server_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/backup"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestFullDiskRefusesAndRecovers(t *testing.T) {
	const machines = 200
	s := st.New(t, st.Cluster(machines))
	st.Must(t, os.Mkdir(s.Config.StatePath, 0o700))
	st.Must(t, syscall.Mount("tmpfs", s.Config.StatePath, "tmpfs", 0, "size=4m,mode=700"))
	t.Cleanup(func() { st.Must(t, syscall.Unmount(s.Config.StatePath, syscall.MNT_DETACH)) })
	s.Start()
	ballast := filepath.Join(s.Config.StatePath, "ballast")
	if os.WriteFile(ballast, make([]byte, 4<<20), 0o600) == nil {
		t.Fatal("the disk did not fill")
	}

	// The database has some free pages of its own, so it takes a while to notice.
	var confirmed []string
	var refused *st.Node
	for n := 1; refused == nil; n++ {
		node := s.Node(st.MAC(n), "127.0.0.1")
		err := node.Boot(t.Context())
		if err == nil {
			_, err = node.Report(t.Context())
		}
		if err == nil {
			confirmed = append(confirmed, node.MAC)
			continue
		}
		st.Contains(t, err.Error(), "status 503", "cannot write")
		refused = node
	}
	wantReply(t, s.Get("/ipxe?mac="+refused.MAC), 200)
	image := strings.Repeat("x", 1<<16)
	wantReply(t, s.API(http.MethodPut, "/assets/image?sha256="+assets.NewBlob([]byte(image)).Digest, image), 507, "make room")
	wantReply(t, s.Get("/assets/image"), 404)
	wantReply(t, s.API(http.MethodPut, "/templates/generic/g", `{"content":"`+image+`"}`), 503, "nothing was changed")
	wantReply(t, s.API(http.MethodGet, "/templates/generic/g", ""), 404)

	download, err := s.Client().Backup(t.Context(), false)
	st.Must(t, err)
	_, err = backup.Verify(download)
	st.Must(t, errors.Join(err, download.Close()))
	said := strings.Count(s.Log(), "can be written again")
	st.Eventually(t, "two probes", func() bool { return strings.Count(s.Log(), "still cannot be written") >= 2 })
	wantReply(t, s.Do(http.MethodGet, s.APIURL+"/readyz", ""), 503, "cannot write")
	if strings.Count(s.Log(), "can be written again") != said {
		t.Error("the log says that all is well")
	}

	st.Must(t, os.Remove(ballast))
	st.Eventually(t, "readiness", func() bool { return s.Do(http.MethodGet, s.APIURL+"/readyz", "").Status == http.StatusOK })
	wantReply(t, s.API(http.MethodPut, "/templates/generic/g", `{"content":"`+image+`"}`), 201)
	s.Stop()
	s.Start()
	stage := func(mac string) lifecycle.Stage {
		m, err := s.Client().Machine(t.Context(), mac)
		st.Must(t, err)
		return m.Stage
	}
	for _, mac := range confirmed {
		if got := stage(mac); got != lifecycle.Confirmed {
			t.Errorf("%s was acknowledged as confirmed, and is %s", mac, got)
		}
	}
	if stage(refused.MAC).Reached(lifecycle.Confirmed) {
		t.Error("a refused report was recorded")
	}
}

func TestAFirstStartOnAFullDiskBlocksNoLaterOne(t *testing.T) {
	for free := 0; free <= 64<<10; free += 4 << 10 {
		s := st.New(t, st.Cluster(1))
		st.Must(t, os.Mkdir(s.Config.StatePath, 0o700))
		st.Must(t, syscall.Mount("tmpfs", s.Config.StatePath, "tmpfs", 0, "size=4m,mode=700"))
		t.Cleanup(func() { st.Must(t, syscall.Unmount(s.Config.StatePath, syscall.MNT_DETACH)) })
		ballast := filepath.Join(s.Config.StatePath, "ballast")
		st.Must(t, os.WriteFile(ballast, make([]byte, 4<<20-free), 0o600))
		if err := s.TryStart(); err != nil {
			st.Contains(t, err.Error(), "no space left")
		} else if free == 0 {
			t.Error("it started with no room")
		}
		s.Stop()
		st.Must(t, os.Remove(ballast))
		s.Start()
		st.Must(t, s.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()))
		s.Stop()
	}
}

func TestFullDiskLeavesNoImage(t *testing.T) {
	large := strings.Repeat("x", 2<<20)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(large)) }))
	defer site.Close()
	s := st.New(t, st.Files{"profiles/p.yaml": "images: {k: {url: " + site.URL + ", sha256: " + st.Digest(large) + "}}"})
	folder := s.Config.ImagesPath()
	st.Must(t, os.MkdirAll(folder, 0o700))
	st.Must(t, syscall.Mount("tmpfs", folder, "tmpfs", 0, "size=1m"))
	t.Cleanup(func() { st.Must(t, syscall.Unmount(folder, syscall.MNT_DETACH)) })
	s.Start()
	images, err := s.Client().Pull(t.Context(), nil, nil)
	if err == nil || images[0].Bytes != 0 || s.Get("/images/"+st.Digest(large)+"/k").Status != http.StatusServiceUnavailable {
		t.Fatalf("got %+v and %v", images, err)
	}
	st.Contains(t, err.Error(), "no space left", "assets prune")
	st.Must(t, syscall.Mount("tmpfs", folder, "tmpfs", syscall.MS_REMOUNT, "size=4m"))
	_, err = s.Client().Pull(t.Context(), nil, nil)
	st.Must(t, err)
	if s.Get("/images/"+st.Digest(large)+"/k").Body != large {
		t.Error("with room, it is still not served")
	}
}
