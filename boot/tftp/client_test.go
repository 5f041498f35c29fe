package tftp

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	opRead = iota + 1
	opWrite
	opData
	opAck
	opError
	opOptions
)

// client speaks TFTP a packet at a time, so that tests can act as firmware does.
type client struct {
	t    *testing.T
	conn *net.UDPConn
	peer netip.AddrPort
	last string
}

func dial(t *testing.T, server netip.AddrPort) *client {
	t.Helper()
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &client{t: t, conn: conn, peer: server}
}

func (c *client) send(op byte, body string) {
	c.t.Helper()
	_, err := c.conn.WriteToUDPAddrPort(append([]byte{0, op}, body...), c.peer)
	must(c.t, err)
}

func (c *client) request(op byte, name string, options ...string) {
	c.t.Helper()
	c.send(op, strings.Join(append([]string{name, "octet"}, options...), "\x00")+"\x00")
}

// receive waits for a packet. Its deadline only keeps a failure from hanging.
func (c *client) receive() string {
	c.t.Helper()
	must(c.t, c.conn.SetReadDeadline(time.Now().Add(time.Minute)))
	buf := make([]byte, 1<<16)
	n, from, err := c.conn.ReadFromUDPAddrPort(buf)
	must(c.t, err)
	c.peer = from
	return string(buf[:n])
}

// expect returns the body of the next packet that is not a retransmission.
func (c *client) expect(op byte) string {
	c.t.Helper()
	packet := c.receive()
	for packet == c.last {
		packet = c.receive()
	}
	c.last = packet
	if packet[1] != op {
		c.t.Fatalf("got %.40q, want opcode %d", packet, op)
	}
	return packet[2:]
}

// expectSilence sends the client a packet of its own, which on loopback queues behind any from the server.
func (c *client) expectSilence() {
	c.t.Helper()
	c.peer = c.conn.LocalAddr().(*net.UDPAddr).AddrPort()
	c.send(opAck, "own")
	c.expect(opAck)
}

func (c *client) options() map[string]string {
	c.t.Helper()
	options := map[string]string{}
	for fields := strings.Split(c.expect(opOptions), "\x00"); len(fields) >= 2; fields = fields[2:] {
		options[fields[0]] = fields[1]
	}
	return options
}

func (c *client) refusal() string {
	c.t.Helper()
	return strings.TrimSuffix(c.expect(opError)[2:], "\x00")
}

// fetch reads a whole file, and returns it with the options that were agreed.
func (c *client) fetch(name string, asked ...string) (content string, agreed map[string]string) {
	c.t.Helper()
	c.request(opRead, name, asked...)
	size := 512
	if len(asked) > 0 {
		agreed = c.options()
		if n, err := strconv.Atoi(agreed["blksize"]); err == nil {
			size = n
		}
		c.send(opAck, "\x00\x00")
	}
	var file strings.Builder
	for block := uint16(1); ; block++ {
		data := c.expect(opData)
		if got := binary.BigEndian.Uint16([]byte(data)); got != block {
			c.t.Fatalf("got block %d, want %d", got, block)
		}
		file.WriteString(data[2:])
		c.send(opAck, data[:2])
		if len(data)-2 < size {
			return file.String(), agreed
		}
	}
}
