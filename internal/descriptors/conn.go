package descriptors

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// stallLimit is how long a client may take nothing of a reply, and pressedLimit how long while others find no room.
	stallLimit   = time.Minute
	pressedLimit = 3 * time.Second
	checkEvery   = time.Second
)

// conn drops a client that stops reading, but not one that is merely slow.
type conn struct {
	*net.TCPConn
	pool *Pool
	// idleSince is in Unix nanoseconds, and zero during a request.
	idleSince atomic.Int64
	closing   sync.Once
}

// persist repeats a write that times out, for as long as it makes progress.
func (c *conn) persist(write func() (int64, error)) (total int64, _ error) {
	for progressed := time.Now(); ; {
		_ = c.SetWriteDeadline(time.Now().Add(c.pool.checkEvery)) // the write fails too
		n, err := write()
		total += n
		switch stalled := time.Since(progressed); {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return total, err
		case n > 0:
			progressed = time.Now()
		case stalled > c.pool.stallLimit || stalled > pressedLimit && c.pool.pressure.within(stalled):
			_ = c.SetLinger(0) // or the kernel would keep what is unsent
			return total, errors.Join(err, c.Close())
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	total, err := c.persist(func() (int64, error) {
		n, err := c.TCPConn.Write(p)
		p = p[n:]
		return int64(n), err
	})
	return int(total), err
}

// ReadFrom keeps sendfile.
func (c *conn) ReadFrom(r io.Reader) (int64, error) {
	if part, ok := r.(*io.LimitedReader); ok {
		if f, ok := part.R.(*os.File); ok {
			return c.sendFile(f, part)
		}
	}
	return io.Copy(struct{ io.Writer }{c}, r)
}

func (c *conn) sendFile(f *os.File, part *io.LimitedReader) (int64, error) {
	at, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	end := at + part.N
	return c.persist(func() (int64, error) {
		n, err := c.TCPConn.ReadFrom(part)
		at += n
		part.N = end - at
		_, seekErr := f.Seek(at, io.SeekStart) // where sendfile is refused, Go has read ahead
		return n, errors.Join(err, seekErr)
	})
}

func (c *conn) Close() error {
	err := c.TCPConn.Close()
	c.closing.Do(func() { c.pool.release(c) })
	return err
}
