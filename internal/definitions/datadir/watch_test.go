package datadir

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
)

// reloader loads the directory whenever it is told to, as a server does.
type reloader struct {
	t    *testing.T
	dir  string
	sets chan *Set
}

// startReloader runs watch until the test ends.
func startReloader(t *testing.T, dir string, watch func(ctx context.Context, changed func())) *reloader {
	r := &reloader{t: t, dir: dir, sets: make(chan *Set)}
	done := make(chan struct{})
	go func() {
		defer close(done)
		watch(t.Context(), func() {
			select {
			case r.sets <- Read(t.Context(), Dir{Path: dir}, nil):
			case <-t.Context().Done():
			}
		})
	}()
	t.Cleanup(func() { <-done })
	r.catchUp()
	return r
}

// watchEvents leaves the poll out, so that it cannot hide a missed event.
func watchEvents(t *testing.T, dir string) *reloader {
	return startReloader(t, dir, func(ctx context.Context, changed func()) {
		w := watcher{dir: Dir{Path: dir}, log: slog.Default(), onWrite: func() {}, changed: changed, newNotifier: fsnotify.NewWatcher,
			quiet: 10 * time.Millisecond, patience: time.Second, poll: time.Hour}
		w.run(ctx, &survey{})
	})
}

// catchUp waits for a load that agrees with the directory as it is now.
func (r *reloader) catchUp() {
	r.t.Helper()
	want, limit := Read(context.Background(), Dir{Path: r.dir}, nil), time.After(20*time.Second)
	for {
		select {
		case got := <-r.sets:
			if got.Same(want) {
				return
			}
		case <-limit:
			r.t.Fatal("the change was not noticed")
		}
	}
}

func (r *reloader) write(fs files) {
	r.t.Helper()
	fs.writeTo(r.t, r.dir)
	r.catchUp()
}

func (r *reloader) rename(from, to string) {
	r.t.Helper()
	must(r.t, os.Rename(from, to))
	r.catchUp()
}

func TestWatch(t *testing.T) {
	dir := cluster().writeTo(t, t.TempDir())
	r := startReloader(t, dir, func(ctx context.Context, changed func()) {
		NewReader(Dir{Path: dir}).Watch(ctx, slog.Default(), func() {}, changed)
	})
	r.write(files{"groups/node.yaml": "profile: a"})
}

// A call of onWrite shuts the gates until the directory has been read again, so a start must not cause one by itself.
func TestWatchReportsAWriteAtItsStartOnlyIfSomethingHasChanged(t *testing.T) {
	for _, edited := range []bool{false, true} {
		dir := cluster().writeTo(t, t.TempDir())
		reader := NewReader(Dir{Path: dir})
		set, _ := reader.Read(t.Context()) // it was only just written, so it is not stable
		must(t, set.Faults.Err())
		if edited {
			files{"groups/new.yaml": "profile: a"}.writeTo(t, dir)
		}
		ctx, stop := context.WithCancel(t.Context())
		written := false
		reader.Watch(ctx, slog.Default(), func() { written = true }, stop)
		if written != edited {
			t.Errorf("edited is %t, and written is %t", edited, written)
		}
	}
}

func TestWatchSeesEdits(t *testing.T) {
	dir := cluster().writeTo(t, t.TempDir())
	r := watchEvents(t, dir)
	r.write(files{"groups/new.yaml": "profile: a"})
	r.write(files{"groups/new.yaml": "profile: b"})
	files{"groups/new.yaml.tmp": "profile: c"}.writeTo(t, dir)
	r.rename(dir+"/groups/new.yaml.tmp", dir+"/groups/new.yaml")
	r.rename(dir+"/groups/new.yaml", dir+"/groups/new.yaml.bak")
	r.write(files{"generic/a/b/c": "one"})
	r.write(files{"generic/a/b/c": "two"})
	r.rename(dir+"/generic/a", dir+"/generic/z")
	r.write(files{"generic/z/b/c": "three"})
	r.write(files{"bundles/pki/etcd/a.key": "new"})
	r.write(files{"group/a.yaml": nodeYAML})
	must(t, os.RemoveAll(dir+"/groups"))
	r.catchUp()
	r.write(files{"groups/back.yaml": nodeYAML})
}

func TestWatchSeesSourcesAndLinksElsewhere(t *testing.T) {
	top := files{"common/g.yaml": "profile: a", "data/groups/g.yaml": "-> ../../common/g.yaml", "data/secrets/a/other": "",
		"data/bundles/b.yaml": "files: [{path: /a, source: ../secrets/a/key}]"}.writeTo(t, t.TempDir())
	r := watchEvents(t, top+"/data")
	r.write(files{"secrets/a/key": "one"})
	r.write(files{"secrets/a/key": "two"})
	r.write(files{"vendors/a.pem": "", "groups/tpm.yaml": "{profile: a, release: tpm, tpm: {ca: ../vendors/a.pem}}"})
	r.write(files{"vendors/a.pem": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"})
	r.write(files{"../common/g.yaml": "profile: b"})
	r.rename(top+"/common/g.yaml", top+"/common/h.yaml")
	r.rename(top+"/common/h.yaml", top+"/common/g.yaml")
}

func TestWatchSeesTheDirectoryAppearAndBeReplaced(t *testing.T) {
	top := t.TempDir()
	r := watchEvents(t, top+"/a/data")
	r.write(cluster())
	files{"next/groups/g.yaml": "profile: a"}.writeTo(t, top)
	must(t, os.Rename(top+"/a/data", top+"/old"))
	r.rename(top+"/next", top+"/a/data")
	r.write(files{"groups/g.yaml": "profile: b"})
}

func TestWatchSeesALinkOnTheWaySwapped(t *testing.T) {
	top := files{"1/data/groups/g.yaml": "profile: a", "2/data/groups/g.yaml": "profile: b", "current": "-> 1", "next": "-> 2"}.writeTo(t, t.TempDir())
	r := watchEvents(t, top+"/current/data")
	r.rename(top+"/next", top+"/current")
	r.write(files{"groups/g.yaml": "profile: c"})
}

func TestWatchSeesAConfigMapUpdated(t *testing.T) {
	for _, c := range []struct{ mount, file string }{{"", "groups/g.yaml"}, {"groups", "g.yaml"}} {
		dir := t.TempDir()
		configMap(t, filepath.Join(dir, c.mount), "..0", files{c.file: "profile: a"})
		r := watchEvents(t, dir)
		for _, version := range []string{"1", "2"} {
			configMap(t, filepath.Join(dir, c.mount), ".."+version, files{c.file: "profile: " + version})
			r.catchUp()
		}
	}
}

func TestWatchPollsWithoutEvents(t *testing.T) {
	dir := cluster().writeTo(t, t.TempDir())
	var log bytes.Buffer
	r := startReloader(t, dir, func(ctx context.Context, changed func()) {
		w := watcher{dir: Dir{Path: dir}, log: slog.New(slog.NewTextHandler(&log, nil)), onWrite: func() {}, changed: changed, poll: 5 * time.Millisecond,
			newNotifier: func() (*fsnotify.Watcher, error) { return nil, errors.New("too many open files") }}
		w.run(ctx, &survey{})
	})
	r.write(files{"groups/node.yaml": "profile: a"})
	r.write(files{"bundles/pki/etcd/new/key": "key"})
	if strings.Count(log.String(), "too many open files") != 1 {
		t.Errorf("want one warning, got:\n%s", &log)
	}
}

func TestWhatIsNotReadIsNotWatched(t *testing.T) {
	all := cluster()
	maps.Copy(all, files{"assets/image": "a", "state/db": "a", "server.log": "a", ".git/index": "a", "bundles/pki/link": "-> ../../assets"})
	dir, err := filepath.EvalSymlinks(all.writeTo(t, t.TempDir()))
	must(t, err)
	before := takeSurvey(Dir{Path: dir}, &survey{}, func(folder string) {
		if name := filepath.Base(folder); name == "assets" || name == "state" || name == ".git" {
			t.Errorf("%s is watched", folder)
		}
	})
	noise := files{"assets/image": "bb", "assets/new": "", "state/db": "bb", "server.log": "bb", "groups/.node.yaml.swp": "bb"}
	if !takeSurvey(Dir{Path: noise.writeTo(t, dir)}, before, func(string) {}).repeats(before) {
		t.Error("the survey changed")
	}
	for name := range noise {
		if before.concerns(fsnotify.Event{Name: filepath.Join(dir, name), Op: fsnotify.Write}) {
			t.Errorf("a write to %s is of concern", name)
		}
	}
}
