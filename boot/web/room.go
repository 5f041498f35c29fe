package web

import (
	"context"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
)

const (
	// smallReply fits a socket's buffer, so sending it does not wait for the client.
	smallReply = 64 << 10
	// maxHeldBytes bounds the large replies that are in memory while they are sent.
	maxHeldBytes = 96 << 20
	// roomWithin is how long a reply waits for memory. Ignition waits 10 s for an answer.
	roomWithin = 5 * time.Second
)

// busy returns the error for a request that there is no room for. Its connection is not kept.
func busy(c echo.Context, with string) error {
	header := c.Response().Header()
	header.Set("Retry-After", "2")
	header.Set("Connection", "close")
	return failf(http.StatusServiceUnavailable, "the server is busy with %s; try again", with)
}

// ranOut returns the error for a file that could not be opened for want of a descriptor.
func (s *server) ranOut(c echo.Context) error {
	s.Pressure.Note("files", s.Shares.Downloads)
	return busy(c, "other files")
}

// download runs send, unless the reply is large and too many of those are on their way.
func (s *server) download(c echo.Context, size int64, send func() error) error {
	if size <= smallReply || c.Request().Method == http.MethodHead {
		return send()
	}
	if !s.downloads.TryAcquire(1) {
		s.Pressure.Note("downloads", s.Shares.Downloads)
		return busy(c, "other downloads")
	}
	defer s.downloads.Release(1)
	return send()
}

// held is one request's part of maxHeldBytes.
type held struct {
	*server
	bytes int64
}

// grow waits until there is memory for a reply of that size.
func (h *held) grow(c echo.Context, size int) error {
	more := min(int64(size), maxHeldBytes) - h.bytes
	if size <= smallReply || more <= 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Request().Context(), roomWithin)
	defer cancel()
	if h.memory.Acquire(ctx, more) != nil {
		return busy(c, "other large configs")
	}
	h.bytes += more
	return nil
}

// take is grow for a reply that has been made, and so must not wait.
func (h *held) take(c echo.Context, size int) error {
	if more := min(int64(size), maxHeldBytes) - h.bytes; size > smallReply && more > 0 {
		if !h.memory.TryAcquire(more) {
			return busy(c, "other large configs")
		}
		h.bytes += more
	}
	return nil
}

func (h *held) release() {
	if h.bytes > 0 {
		h.memory.Release(h.bytes)
	}
}
