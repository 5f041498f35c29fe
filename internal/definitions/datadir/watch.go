package datadir

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

// watcher follows one data directory.
type watcher struct {
	dir     Dir
	log     *slog.Logger
	onWrite func()
	changed func()
	// quiet is how long writes must have stopped, and patience is the longest wait for that.
	// poll is the interval that finds changes with no notification, as on NFS.
	quiet, patience, poll time.Duration
	newNotifier           func() (*fsnotify.Watcher, error)

	warned bool
}

// Watch calls changed whenever anything that Read would read may have changed, until ctx ends.
// It calls onWrite at once for each write, and changed after the writes pause.
// It also calls changed as soon as it is watching, because a coarse clock can hide a write
// made after the last Read. That call comes without onWrite, unless a change is seen.
// Calls do not overlap, and the caller may Read meanwhile.
func (r *Reader) Watch(ctx context.Context, log *slog.Logger, onWrite, changed func()) {
	w := watcher{dir: r.dir, log: log, onWrite: onWrite, changed: changed, newNotifier: fsnotify.NewWatcher,
		quiet: quiet, patience: 3 * time.Second, poll: 10 * time.Second}
	w.run(ctx, r.last.Load())
}

// The polling of a large or slow directory takes at most a hundredth of the time, and visits 200 files a second.
const (
	pollShare   = 100
	pollPerFile = time.Second / 200
)

// run sets its watches anew for each round, so that none is left on a folder
// that has been replaced. What happens between rounds shows in the survey.
func (w *watcher) run(ctx context.Context, last *survey) {
	written := false
	for first := true; ctx.Err() == nil; first = false {
		notifier, err := w.newNotifier()
		w.warn(err)
		began := time.Now()
		now := takeSurvey(w.dir, last, func(folder string) {
			if notifier != nil {
				w.warn(notifier.Add(folder))
			}
		})
		poll := max(w.poll, pollShare*time.Since(began), pollPerFile*time.Duration(len(now.stamps)))
		switch {
		case !now.repeats(last) || written:
			w.onWrite()
			w.changed()
		case first:
			w.changed()
		}
		last = now
		written = w.wait(ctx, notifier, now, poll)
		if notifier != nil {
			w.warn(notifier.Close())
		}
	}
}

// warn logs the first failure to watch. Missing and unreadable files are left for Read to report.
func (w *watcher) warn(err error) {
	if err != nil && !w.warned && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		w.warned = true
		w.log.Warn("cannot watch the data directory, so changes are found by polling; check the system's inotify limits",
			"dir", w.dir.Path, "every", w.poll, "error", err)
	}
}

// wait returns when the next survey is due. It reports whether a file that
// Read reads was written, which a coarse clock can hide from a survey.
func (w *watcher) wait(ctx context.Context, notifier *fsnotify.Watcher, s *survey, poll time.Duration) (written bool) {
	var events <-chan fsnotify.Event
	var lost <-chan error
	if notifier != nil {
		events, lost = notifier.Events, notifier.Errors
	}
	timer := time.NewTimer(poll)
	defer timer.Stop()
	var deadline time.Time
	for {
		select {
		case <-ctx.Done():
			return false
		case <-timer.C:
			return written
		case <-lost:
			written = true
			w.onWrite()
		case event := <-events:
			if !s.concerns(event) {
				continue
			}
			if _, read := s.stamps[event.Name]; read || !ignored(filepath.Base(event.Name)) {
				written = true
				w.onWrite()
			}
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(w.patience)
		}
		timer.Reset(min(w.quiet, time.Until(deadline)))
	}
}
