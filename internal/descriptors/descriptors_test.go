package descriptors

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheSharesFitTheLimit(t *testing.T) {
	for _, limit := range []int{96, 256, 1024, 4096, Enough, 1 << 20} {
		s := Share(limit)
		if s.Machines+s.Downloads+2*s.API+s.TFTP+s.BMCs+own > limit || min(s.API, s.TFTP, s.ReadyPolls, s.BMCs) < 1 ||
			s.Downloads+s.WaitingPolls+s.ReadyPolls > s.Machines*3/4 {
			t.Errorf("%d is shared as %+v", limit, s)
		}
	}
	if s := Share(Needed(600)); s.Downloads != 600 {
		t.Errorf("what 600 machines need gives %d downloads", s.Downloads)
	}
}

// connect returns both ends of a connection, of which the server's is in a pool.
func connect(t *testing.T, stallLimit time.Duration) (server, client net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	client, err = net.Dial("tcp", l.Addr().String())
	must(t, err)
	pool := NewPool("a test", 1, &Pressure{})
	pool.stallLimit, pool.checkEvery = stallLimit, time.Millisecond
	server, err = pool.Listener(l).Accept()
	must(t, err)
	t.Cleanup(func() { _, _ = server.Close(), client.Close() })
	return server, client
}

func TestAReplyArrivesWholeThroughManyTimeOutsOrItsReaderIsDropped(t *testing.T) {
	want, name := make([]byte, 32<<20), filepath.Join(t.TempDir(), "file")
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	must(t, os.WriteFile(name, slices.Concat([]byte("head"), want, []byte("tail")), 0o600))
	for _, send := range []func(net.Conn) error{
		func(c net.Conn) error {
			_, err := c.Write(want)
			return err
		},
		func(c net.Conn) error {
			f, err := os.Open(name)
			if err != nil {
				return err
			}
			defer f.Close()
			_, _ = f.Seek(4, io.SeekStart)
			_, err = io.CopyN(c, f, int64(len(want)))
			return err
		},
	} {
		server, client := connect(t, time.Hour)
		sent := make(chan error, 1)
		go func() { sent <- errors.Join(send(server), server.Close()) }()
		if got, err := io.ReadAll(client); errors.Join(err, <-sent) != nil || !bytes.Equal(got, want) {
			t.Errorf("%d bytes of %d arrived, with error %v", len(got), len(want), err)
		}
		server, _ = connect(t, 50*time.Millisecond)
		if err := send(server); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("to a client that reads nothing, the error is %v", err)
		}
	}
}
