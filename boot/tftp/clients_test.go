//go:build e2e && linux

package tftp

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// lossyPath forwards one client's datagrams to a server and back, and drops a share
// of them each way. It follows the server to its transfer's port.
func lossyPath(t *testing.T, server netip.AddrPort, percent int) (port string, dropped *atomic.Int64) {
	listen := func() *net.UDPConn {
		conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	front, transfer, back, dropped := listen(), listen(), listen(), new(atomic.Int64)
	var client, peer atomic.Pointer[netip.AddrPort]
	forward := func(seed uint64, from, through *net.UDPConn, route func(source netip.AddrPort) *netip.AddrPort) {
		random := rand.New(rand.NewPCG(seed, 1))
		for buf := make([]byte, 2048); ; {
			n, source, err := from.ReadFromUDPAddrPort(buf)
			if err != nil {
				return
			}
			if to := route(source); random.IntN(100) < percent {
				dropped.Add(1)
			} else if to != nil {
				_, _ = through.WriteToUDPAddrPort(buf[:n], *to) // one more loss
			}
		}
	}
	go forward(1, front, back, func(source netip.AddrPort) *netip.AddrPort {
		client.Store(&source)
		return &server
	})
	go forward(2, transfer, back, func(netip.AddrPort) *netip.AddrPort { return peer.Load() })
	go forward(3, back, transfer, func(source netip.AddrPort) *netip.AddrPort {
		if peer.CompareAndSwap(nil, &source); *peer.Load() != source {
			return nil // the answer to a repeated request, which a client ignores
		}
		return client.Load()
	})
	return fmt.Sprint(front.LocalAddr().(*net.UDPAddr).Port), dropped
}

func TestRealClientsFetchALoaderIntact(t *testing.T) {
	content := make([]byte, 74_000) // as undionly.kpxe
	_, err := rand.NewChaCha8([32]byte{}).Read(content)
	must(t, err)
	loaders, err := FindLoaders([]string{folder(t, map[string]string{"undionly.kpxe": string(content)})})
	must(t, err)
	f := serve(t, func(c *Config) { c.Loaders = loaders })
	fetched := make(chan string)
	clients := []string{
		"tftp -m binary 127.0.0.1 PORT -c get undionly.kpxe FILE",
		"atftp --option blksize_1468 --get -r undionly.kpxe -l FILE 127.0.0.1 PORT",
		"curl -sS -o FILE tftp://127.0.0.1:PORT/undionly.kpxe",
	}
	for _, line := range clients {
		for _, percent := range []int{0, 5} {
			port, dropped := lossyPath(t, f.Address(), percent)
			file := filepath.Join(t.TempDir(), "loader")
			args := strings.Fields(line)
			for i := range args {
				args[i] = strings.NewReplacer("PORT", port, "FILE", file, "_", " ").Replace(args[i])
			}
			go func() { // all at once, as each loss costs a second
				out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput()
				if got, _ := os.ReadFile(file); err != nil || string(got) != string(content) || (dropped.Load() > 0) != (percent > 0) {
					t.Errorf("%s, at %d%% loss, got %d bytes: %v\n%s", args[0], percent, len(got), err, out)
				}
				fetched <- fmt.Sprintf("%s at %d%%: %d datagrams lost", args[0], percent, dropped.Load())
			}()
		}
	}
	for range 2 * len(clients) {
		t.Log(<-fetched)
	}
}

// An initrd has more blocks than their 16-bit number can count.
func TestBlockNumbersRollOver(t *testing.T) {
	content := strings.Repeat("0123456789abcde", 70_000*512/15)
	source := filepath.Join(folder(t, map[string]string{"initrd": content}), "initrd")
	f := serve(t, func(c *Config) {
		c.Open = func(string, netip.Addr, netip.Addr) (io.ReadSeekCloser, bool) {
			file, err := os.Open(source)
			return file, err == nil
		}
	})
	if got, err := exec.Command("curl", "-sS", "tftp://"+f.Address().String()+"/initrd").Output(); string(got) != content {
		t.Errorf("got %d bytes of %d: %v", len(got), len(content), err)
	}
}
