package tftp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"runtime/debug"
	"strings"
	"time"

	pin "github.com/pin/tftp/v3"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// The library sends a handler's error text to the client, so it gets only these.
var (
	errNotFound = errors.New("file not found")
	errReadOnly = errors.New("server is read-only")
	errBusy     = errors.New("server is busy")
	errStopping = errors.New("server is stopping")
	errInternal = errors.New("internal error")
)

// ErrAborted is wrapped by the error of a transfer that the client gave up. GRUB
// does that whenever it seeks in a file.
var ErrAborted = errors.New("the client gave up")

// read handles one read request, on a goroutine that the library started.
func (s *Server) read(filename string, out io.ReaderFrom) (reply error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.cfg.Log.Error("TFTP request panicked", "name", filename, "panic", cause, "stack", string(debug.Stack()))
			reply = errInternal
		}
	}()
	peer, ok := out.(pin.OutgoingTransfer)
	if !ok {
		return errInternal
	}
	remote, began := peer.RemoteAddr(), time.Now()
	t := Transfer{Client: remote.AddrPort().Addr().Unmap(), Name: cleanName(filename)}

	content, ok := s.open(t, out)
	if !ok {
		t.Outcome = Missing
		s.report(t)
		return errNotFound
	}
	defer content.Close()
	size, err := content.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = content.Seek(0, io.SeekStart)
	}
	if err != nil {
		return errInternal
	}
	// The library sets no limit, and each transfer uses a socket.
	if !s.slots.TryAcquire(1) {
		t.Outcome, t.Err = Failed, errBusy
		s.report(t)
		return errBusy
	}
	defer s.slots.Release(1)

	peer.SetSize(size)
	var source io.Reader = content
	if _, onDisk := content.(*os.File); onDisk {
		source = bufio.NewReaderSize(content, 32<<10)
	}
	counted := &stoppableReader{running: s.running, content: source}
	err = send(out, counted)
	t.sent, t.Took = counted.read, time.Since(began)
	switch {
	case err == nil, counted.ended && errors.Is(err, os.ErrDeadlineExceeded):
		t.Outcome = Sent
	case t.sent == 0 && errors.Is(err, ErrAborted):
		t.Outcome = Probed
	default:
		t.Outcome, t.Err = Failed, fmt.Errorf("send %s: %w", t.Name, err)
	}
	s.report(t)
	return nil // ReadFrom has told the client, and closed the socket.
}

// clientError is what silenceHook panics with.
type clientError struct{ error }

// silenceHook keeps the library from answering a client's ERROR with another, which RFC 1350 forbids and
// which can end the client's next transfer. The library calls its hook just before it would, and has no
// other way to stop it.
type silenceHook struct{}

func (silenceHook) OnSuccess(pin.TransferStats) {}

func (silenceHook) OnFailure(stats pin.TransferStats, err error) {
	if stats.RemoteAddr != nil && strings.HasPrefix(err.Error(), "sending block ") { // the error has no type
		panic(clientError{err})
	}
}

// send runs a transfer. The library closes its socket, even when silenceHook panics.
func send(out io.ReaderFrom, content io.Reader) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case clientError:
			err = fmt.Errorf("%w: %w", ErrAborted, cause.error)
		default:
			panic(cause)
		}
	}()
	_, err = out.ReadFrom(content)
	return err
}

func (s *Server) open(t Transfer, out io.ReaderFrom) (io.ReadSeekCloser, bool) {
	var local netip.Addr
	if info, ok := out.(pin.RequestPacketInfo); ok {
		local, _ = netip.AddrFromSlice(info.LocalIP().To4())
	}
	if content, ok := s.cfg.Loaders.Content(t.Name); ok {
		return assets.NewReader(content), true
	}
	if s.cfg.Open == nil {
		return nil, false
	}
	return s.cfg.Open(t.Name, t.Client, local)
}

func refuseWrite(string, io.WriterTo) error { return errReadOnly }

// cleanName undoes what firmware does to the name that it was offered: some put
// a slash in front, and old ROMs read past its end, into DHCP's closing 0xFF.
func cleanName(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	name, _, _ = strings.Cut(name, "\xff")
	return strings.TrimLeft(name, `/\`)
}

// stoppableReader ends a transfer at its next block once the server stops.
type stoppableReader struct {
	running context.Context
	content io.Reader
	read    int64
	// ended is true once the last block has been read, and so all the others have been acknowledged.
	ended bool
}

func (r *stoppableReader) Read(p []byte) (int, error) {
	if r.running.Err() != nil {
		return 0, errStopping
	}
	n, err := r.content.Read(p)
	r.read, r.ended = r.read+int64(n), errors.Is(err, io.EOF)
	return n, err
}

func (s *Server) report(t Transfer) {
	s.reporting.RLock()
	defer s.reporting.RUnlock()
	if s.running.Err() != nil {
		return
	}
	s.cfg.Log.Debug("TFTP request", "client", t.Client, "name", t.Name, "outcome", t.Outcome,
		"bytes", t.sent, "error", t.Err)
	if s.cfg.Observe != nil {
		s.cfg.Observe(t)
	}
}
