package assets

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
)

// fruitlessTries is how often in a row a download may break without progress.
const fruitlessTries = 3

var errMismatch = errors.New("it is not what its digest says, and was dropped")

// job is one download. Its err and retryAt are guarded by the cache's lock.
type job struct {
	image          Image
	received, size atomic.Int64
	done           chan struct{}
	err            error
	retryAt        time.Time
}

// broken is a failure that a retry may fix.
type broken struct{ error }

func (b broken) Unwrap() error { return b.error }

// fill leaves the job's image in the cache, verified.
func (c *Cache) fill(j *job) error {
	digest := j.image.Digest()
	if newHash(digest) == nil {
		return errors.New("it has no digest")
	}
	name := c.File(digest)
	if size, there := c.size(digest); there {
		j.size.Store(size)
		j.received.Store(size)
		if err := c.verify(name, digest); !errors.Is(err, errMismatch) {
			return err
		}
		if err := durable.Remove(name); err != nil {
			return err
		}
	}
	err := os.MkdirAll(c.folder, 0o700)
	if err == nil {
		err = os.WriteFile(name+originSuffix, []byte(j.image.String()), 0o600)
	}
	if err == nil {
		err = c.download(j, name+partSuffix)
	}
	if err == nil {
		err = durable.Rename(name+partSuffix, name)
	}
	if _, ours := errors.AsType[*fs.PathError](err); ours {
		_ = os.Remove(name + partSuffix) // the database is on this disk too
		return fmt.Errorf("%w; make room in the state folder, for instance with pilotlight assets prune", err)
	}
	return err
}

// download leaves a verified file in part. After a failure, it leaves only what is
// worth resuming from.
func (c *Cache) download(j *job, part string) error {
	for {
		resumed, err := c.fetchAll(j, part)
		if err != nil {
			return err
		}
		if err = c.verify(part, j.image.Digest()); !errors.Is(err, errMismatch) {
			return err
		}
		// What an earlier run left may have been damaged, or have come from another URL.
		if removeErr := os.Remove(part); removeErr != nil || !resumed {
			return errors.Join(err, removeErr)
		}
	}
}

// fetchAll resumes after each break for as long as it makes progress. It reports
// whether it began with bytes from an earlier download.
func (c *Cache) fetchAll(j *job, part string) (resumed bool, err error) {
	f, err := os.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	furthest, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return false, err
	}
	resumed = furthest > 0
	j.received.Store(furthest)
	for tries := 1; ; tries++ {
		if err = c.fetchRest(j, f); err == nil {
			return resumed, f.Sync()
		}
		if got := j.received.Load(); got > furthest {
			furthest, tries = got, 0
		}
		if _, again := errors.AsType[broken](err); !again {
			return resumed, err
		} else if tries == fruitlessTries {
			return resumed, fmt.Errorf("%w; check this host's network and its proxy variables, "+
				"and pilotlight assets pull resumes from byte %d", err, j.received.Load())
		}
		select {
		case <-c.running.Done():
			return resumed, c.running.Err()
		case <-time.After(c.pause):
		}
	}
}

func (c *Cache) fetchRest(j *job, f *os.File) error {
	ctx, cancel := context.WithCancelCause(c.running)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.silence, func() { cancel(fmt.Errorf("nothing came for %s", c.silence)) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, j.image.URL, nil)
	if err != nil {
		return errors.New("that is not a URL")
	}
	have := j.received.Load()
	if have > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", have))
	}
	response, err := c.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok { // its text would repeat the URL's query
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return fmt.Errorf("%w; add its authority to this host's, or name it in SSL_CERT_FILE", failed.Err)
		}
		return broken{failed.Err}
	}
	defer response.Body.Close()

	resumes := strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", have))
	switch status := response.StatusCode; {
	case status == http.StatusRequestedRangeNotSatisfiable && have > 0:
		return nil // we have it all, if the digest agrees
	case status == http.StatusPartialContent && resumes:
	case status == http.StatusOK: // the site does not support ranges
		if err := f.Truncate(0); err != nil {
			return err
		}
		have = 0
		j.received.Store(0)
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return broken{fmt.Errorf("the answer was %d %s", status, http.StatusText(status))}
	default:
		return fmt.Errorf("the answer was %d %s; correct the URL", status, http.StatusText(status))
	}
	if response.ContentLength >= 0 {
		j.size.Store(have + response.ContentLength)
	}
	for buffer := make([]byte, 256<<10); ; {
		n, readErr := response.Body.Read(buffer)
		watchdog.Reset(c.silence)
		if _, err := f.Write(buffer[:n]); err != nil {
			return err
		}
		got := j.received.Add(int64(n))
		switch {
		case max(got, j.size.Load()) > maxBlob:
			return errors.Join(fmt.Errorf("it is larger than the limit of %d GiB", maxBlob>>30), f.Truncate(0))
		case readErr == io.EOF:
			return nil
		case readErr != nil:
			return broken{fmt.Errorf("it broke off: %w", readErr)}
		}
	}
}

// verify hashes what is on disk, which is what will be served.
func (c *Cache) verify(name, digest string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	defer context.AfterFunc(c.running, func() { _ = f.Close() })()
	hash := newHash(digest)
	size, err := io.Copy(hash, f)
	if got := hex.EncodeToString(hash.Sum(nil)); c.running.Err() != nil {
		return c.running.Err()
	} else if err == nil && got != digest {
		return fmt.Errorf("%w: its %d bytes have the digest %s; correct the digest or the URL", errMismatch, size, got)
	}
	return err
}
