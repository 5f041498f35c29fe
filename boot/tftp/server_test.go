package tftp

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// fixture is a running server with one loader, ipxe.efi, beside another file.
type fixture struct {
	*Server
	t         *testing.T
	dir       string
	loader    string
	transfers chan Transfer
	served    chan error
}

func serve(t *testing.T, changes ...func(*Config)) fixture {
	t.Helper()
	// A whole number of plain blocks, so that an empty one must end the file.
	content := make([]byte, 20*512)
	_, err := rand.NewChaCha8([32]byte{}).Read(content)
	must(t, err)
	f := fixture{t: t, loader: string(content), transfers: make(chan Transfer, 64), served: make(chan error, 1)}
	f.dir = folder(t, map[string]string{"loaders/ipxe.efi": f.loader, "loaders/notes": "x", "secret": "x"})
	loaders, err := FindLoaders([]string{filepath.Join(f.dir, "loaders")})
	must(t, err)
	cfg := Config{
		Address: netip.MustParseAddrPort("127.0.0.1:0"),
		Loaders: loaders,
		Observe: func(transfer Transfer) { f.transfers <- transfer },
	}
	for _, change := range changes {
		change(&cfg)
	}
	f.Server, err = Listen(cfg)
	must(t, err)
	go func() {
		f.served <- f.Serve(t.Context())
		close(f.served)
	}()
	t.Cleanup(func() { must(t, <-f.served) })
	return f
}

func (f fixture) client() *client { return dial(f.t, f.Address()) }

func (f fixture) observed(want Outcome) Transfer {
	f.t.Helper()
	got := <-f.transfers
	if got.Outcome != want || (got.Err != nil) != (want == Failed) || !got.Client.IsLoopback() {
		f.t.Errorf("observed %+v, want %s", got, want)
	}
	return got
}

func TestFirmwareFetchesTheLoader(t *testing.T) {
	f := serve(t)
	for _, tc := range []struct {
		client, name string
		options      []string
		blksize      string
	}{
		{"no options", "ipxe.efi", nil, ""},
		{"iPXE", "ipxe.efi", []string{"blksize", "1432", "tsize", "0"}, "1432"},
		{"OVMF", "ipxe.efi", []string{"tsize", "0", "blksize", "1468", "windowsize", "4"}, "1468"},
		{"jumbo blocks", "ipxe.efi", []string{"tsize", "0", "blksize", "8192"}, "1468"},
		{"trailing 0xFF", "ipxe.efi\xff", nil, ""},
		{"trailing NUL", "ipxe.efi\x00", nil, ""},
		{"leading slash", "/ipxe.efi", nil, ""},
	} {
		content, agreed := f.client().fetch(tc.name, tc.options...)
		if content != f.loader || agreed["blksize"] != tc.blksize || agreed["windowsize"] != "" {
			t.Errorf("%s: got %d bytes with options %v", tc.client, len(content), agreed)
		}
		if got := f.observed(Sent); got.Name != "ipxe.efi" || got.sent != int64(len(f.loader)) {
			t.Errorf("%s: observed %+v", tc.client, got)
		}
	}
}

func TestSizeProbeIsNoFailure(t *testing.T) {
	f := serve(t)
	for _, abort := range []string{"\x00\x08User aborted the transfer\x00", "\x00\x00TFTP Aborted\x00"} {
		c := f.client()
		c.request(opRead, "ipxe.efi", "tsize", "0")
		if size := c.options()["tsize"]; size != strconv.Itoa(len(f.loader)) {
			t.Errorf("tsize = %s", size)
		}
		c.send(opError, abort)
		f.observed(Probed)
		c.expectSilence()
	}
}

func TestALostLastAcknowledgementIsNoFailure(t *testing.T) {
	for blocks, want := range map[byte]Outcome{19: Failed, 20: Sent} { // block 21 is the empty one that ends the file
		f := serve(t)
		f.engine.SetRetries(1)
		f.engine.SetTimeout(200 * time.Millisecond)
		c := f.client()
		c.request(opRead, "ipxe.efi")
		for range blocks {
			c.send(opAck, c.expect(opData)[:2])
		}
		if got := f.observed(want); got.Took == 0 {
			t.Errorf("after %d blocks: observed %+v", blocks, got)
		}
	}
}

func TestLostBlockIsSentAgainAndAbortIsAFailure(t *testing.T) {
	f := serve(t)
	c := f.client()
	c.request(opRead, "ipxe.efi")
	first, second := c.receive(), c.receive()
	if first != second {
		t.Errorf("got %.20q, then %.20q", first, second)
	}
	c.last = first
	c.send(opError, "\x00\x03disk full\x00")
	f.observed(Failed)
	c.expectSilence()
}

func TestOnlyLoadersCanBeRead(t *testing.T) {
	f := serve(t)
	for _, name := range []string{"autoexec.ipxe", "notes", "../secret", `..\secret`, filepath.Join(f.dir, "secret"), ".", ""} {
		c := f.client()
		c.request(opRead, name)
		if got := c.refusal(); got != "file not found" {
			t.Errorf("%q: refused with %q", name, got)
		}
		f.observed(Missing)
	}
}

func TestWritesAreRefused(t *testing.T) {
	c := serve(t).client()
	c.request(opWrite, "ipxe.efi")
	if got := c.refusal(); got != "server is read-only" {
		t.Errorf("refused with %q", got)
	}
}

func TestListenerSurvivesBadInput(t *testing.T) {
	f := serve(t, func(c *Config) {
		c.Observe = func(transfer Transfer) {
			if transfer.Outcome == Missing {
				panic("a caller's bug")
			}
		}
	})
	for op := range byte(8) {
		for _, body := range []string{"", "ab", "\x00\x00", strings.Repeat("x", 2000)} {
			f.client().send(op, body)
		}
	}
	c := f.client()
	c.request(opRead, "absent")
	if got := c.refusal(); got != "internal error" {
		t.Errorf("refused with %q", got)
	}
	if content, _ := f.client().fetch("ipxe.efi"); content != f.loader {
		t.Error("wrong content")
	}
}

func TestTransfersAreCapped(t *testing.T) {
	f := serve(t)
	must(t, f.slots.Acquire(t.Context(), maxTransfers-1))
	holder, refused := f.client(), f.client()
	holder.request(opRead, "ipxe.efi")
	holder.expect(opData)
	refused.request(opRead, "ipxe.efi")
	if got := refused.refusal(); got != "server is busy" || !errors.Is(f.observed(Failed).Err, errBusy) {
		t.Errorf("refused with %q", got)
	}
	holder.send(opError, "\x00\x00\x00")
	must(t, f.slots.Acquire(t.Context(), 1))
}

func TestCloseDoesNotWaitForSilentClients(t *testing.T) {
	f := serve(t)
	c := f.client()
	c.request(opRead, "ipxe.efi")
	c.expect(opData)
	must(t, f.Close())
	must(t, <-f.served)

	// Had Close waited for the transfer to time out, this ACK would be too late.
	c.send(opAck, "\x00\x01")
	if got := c.refusal(); got != "server is stopping" {
		t.Errorf("refused with %q", got)
	}
	if len(f.transfers) > 0 {
		t.Errorf("observed %+v after Close", <-f.transfers)
	}
}

func TestListenErrorsNameTheRemedy(t *testing.T) {
	f := serve(t)
	_, taken := Listen(Config{Address: f.Address(), Loaders: f.cfg.Loaders})
	_, empty := Listen(Config{})
	for want, err := range map[string]error{
		"another TFTP server":  taken,
		"needs an address":     empty,
		"CAP_NET_BIND_SERVICE": explainBind(f.Address(), syscall.EACCES),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestBlockSize(t *testing.T) {
	for mtu, want := range map[int]int{9000: 1468, 1500: 1468, 1420: 1388, 576: 544, 68: minBlockSize} {
		if got := blockSize(mtu); got != want {
			t.Errorf("MTU %d: block size %d, want %d", mtu, got, want)
		}
	}
}

func FuzzCleanName(f *testing.F) {
	for _, seed := range []string{"ipxe.efi\xff\xff", "/ipxe.efi\x00x", `\\a`, "é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		got := cleanName(name)
		if !strings.Contains(name, got) || cleanName(got) != got || strings.IndexByte(got, 0xff) >= 0 {
			t.Errorf("cleanName(%q) = %q", name, got)
		}
	})
}
