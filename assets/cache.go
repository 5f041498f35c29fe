package assets

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxDownloads = 4
	// Machines ask every few seconds, so a failure is remembered. A wrong digest is
	// remembered for longer, as detecting it again costs the whole download.
	failureKept, mismatchKept = 15 * time.Second, 10 * time.Minute

	partSuffix, originSuffix = ".part", ".url"
)

// Cache keeps images in a folder, each under its digest. A file gets that name only
// once it is complete, verified and synced, so nothing else can ever be served.
type Cache struct {
	folder string
	client *http.Client
	// pause is the wait before a broken download resumes, and silence is the time
	// after which a stalled one counts as broken.
	pause, silence time.Duration

	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	slots   chan struct{}

	mu   sync.Mutex
	jobs map[string]*job // the latest download of each digest, unless that succeeded
}

// ImageState is the progress of an image's download.
type ImageState string

const (
	ImageMissing     ImageState = "missing"
	ImageDownloading ImageState = "downloading"
	ImageFailed      ImageState = "failed"
	ImageReady       ImageState = "ready"
)

// ImageStatus is what a Cache knows of one digest.
type ImageStatus struct {
	Digest string `json:"digest"`
	// URL has no password and no query.
	URL   string     `json:"url,omitempty"`
	State ImageState `json:"state"`
	// Bytes are on disk, of Size in all. Size is 0 while it is not known.
	Bytes   int64  `json:"bytes"`
	Size    int64  `json:"size,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// NewCache returns the cache in a folder, which is made when it is first needed.
// Downloads honour HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
func NewCache(folder string) *Cache {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true // a .gz must arrive as it was hashed
	transport.DisableKeepAlives = true  // or with HTTP/2, each retry would use the connection that has died
	c := &Cache{
		folder: folder, client: &http.Client{Transport: transport}, pause: 2 * time.Second, silence: time.Minute,
		slots: make(chan struct{}, maxDownloads), jobs: map[string]*job{},
	}
	c.running, c.stop = context.WithCancel(context.Background())
	return c
}

// Close cancels the downloads, and keeps their partial files so that they can resume.
func (c *Cache) Close() error {
	c.mu.Lock() // so that none starts after this
	c.stop()
	c.mu.Unlock()
	c.workers.Wait()
	c.client.CloseIdleConnections()
	return nil
}

// File returns the name that an image has once it is ready.
func (c *Cache) File(digest string) string { return filepath.Join(c.folder, filepath.Base(digest)) }

func (c *Cache) size(name string) (int64, bool) {
	info, err := os.Lstat(c.File(name))
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Size(), true
}

// Status returns the state of an image, and starts nothing.
func (c *Cache) Status(image Image) ImageStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status(image.Digest(), image.String())
}

func (c *Cache) status(digest, url string) ImageStatus {
	s := ImageStatus{Digest: digest, URL: url, State: ImageMissing}
	size, ready := c.size(digest)
	s.Bytes, _ = c.size(digest + partSuffix)
	switch j := c.jobs[digest]; {
	case j != nil && j.err == nil:
		s.State, s.Size, s.Bytes = ImageDownloading, j.size.Load(), j.received.Load()
	case ready:
		s.State, s.Size, s.Bytes = ImageReady, size, size
	case j != nil:
		s.State, s.Size, s.Problem = ImageFailed, j.size.Load(), j.err.Error()
	}
	return s
}

// Want starts an image's download, unless it is cached, is under way or has just failed. It does not wait.
func (c *Cache) Want(image Image) ImageStatus {
	s, _ := c.want(image)
	return s
}

func (c *Cache) want(image Image) (ImageStatus, *job) {
	digest := image.Digest()
	if size, ready := c.size(digest); ready { // also while Pull checks it
		return ImageStatus{Digest: digest, URL: image.String(), State: ImageReady, Bytes: size, Size: size}, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if j := c.jobs[digest]; j == nil || j.err != nil && (j.image.URL != image.URL || time.Now().After(j.retryAt)) {
		c.start(image)
	}
	return c.status(digest, image.String()), c.jobs[digest]
}

// Pull is Want for an operator. It tries again at once after a failure, and it
// hashes an image that is there, and replaces it if it is damaged.
func (c *Cache) Pull(image Image) ImageStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	if j := c.jobs[image.Digest()]; j == nil || j.err != nil {
		c.start(image)
	}
	return c.status(image.Digest(), image.String())
}

// start is called with the lock held.
func (c *Cache) start(image Image) {
	j := &job{image: image, done: make(chan struct{})}
	c.jobs[image.Digest()] = j
	if j.err = c.running.Err(); image.IsPlaceholder() {
		j.err = fmt.Errorf("%s is not downloaded, as its profile's images %s", image, PinAdvice)
	}
	if j.err != nil {
		close(j.done)
		return
	}
	c.workers.Go(func() {
		defer close(j.done)
		c.slots <- struct{}{}
		err := c.fill(j)
		<-c.slots
		c.mu.Lock()
		defer c.mu.Unlock()
		if err == nil {
			delete(c.jobs, image.Digest())
			return
		}
		j.err, j.retryAt = fmt.Errorf("cannot download %s: %w", image, err), time.Now().Add(failureKept)
		if errors.Is(err, errMismatch) {
			j.retryAt = time.Now().Add(mismatchKept)
		}
	})
}

// Open returns an image's contents, and waits for its download if need be. The
// download continues after ctx ends.
func (c *Cache) Open(ctx context.Context, image Image) (*os.File, error) {
	if _, j := c.want(image); j != nil {
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%s is still being downloaded: %w", image, ctx.Err())
		case <-j.done:
		}
		if j.err != nil {
			return nil, j.err
		}
	}
	return os.Open(c.File(image.Digest()))
}

// List returns all that the cache has, whole or in part, or has tried to get.
func (c *Cache) List() ([]ImageStatus, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.list()
}

func (c *Cache) list() ([]ImageStatus, error) {
	entries, err := os.ReadDir(c.folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	urls := map[string]string{}
	for _, entry := range entries {
		if digest, _, _ := strings.Cut(entry.Name(), "."); newHash(digest) != nil {
			origin, _ := os.ReadFile(c.File(digest + originSuffix)) // only for show
			urls[digest] = string(origin)
		}
	}
	for digest, j := range c.jobs {
		urls[digest] = j.image.String()
	}
	var all []ImageStatus
	for _, digest := range slices.Sorted(maps.Keys(urls)) {
		all = append(all, c.status(digest, urls[digest]))
	}
	return all, nil
}

// Prune removes and returns what is neither to be kept nor being downloaded.
func (c *Cache) Prune(keep func(digest string) bool) (removed []ImageStatus, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all, err := c.list()
	for _, s := range all {
		if s.State == ImageDownloading || keep(s.Digest) {
			continue
		}
		for _, suffix := range []string{"", partSuffix, originSuffix} {
			if err := os.Remove(c.File(s.Digest + suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return removed, err
			}
		}
		delete(c.jobs, s.Digest)
		removed = append(removed, s)
	}
	return removed, err
}
