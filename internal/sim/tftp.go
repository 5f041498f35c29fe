package sim

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"
)

// The packets of RFC 1350 and RFC 2347.
const (
	opRead    = 1
	opData    = 3
	opAck     = 4
	opError   = 5
	opOptions = 6
)

// tftpTries is how many seconds of silence end a transfer.
const tftpTries = 10

// ReadTFTP fetches a file as a PXE ROM does: one block at a time, of up to 1432 bytes.
func (n *Network) ReadTFTP(ctx context.Context, from netip.Addr, server netip.AddrPort, name string,
	into io.Writer) error {
	var conn *net.UDPConn
	err := n.inside(func() (err error) {
		conn, err = net.ListenUDP("udp4", &net.UDPAddr{IP: from.AsSlice()})
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	out := fmt.Appendf([]byte{0, opRead}, "%s\x00octet\x00blksize\x001432\x00tsize\x000\x00", name)
	peer, answered, blockSize, next, buf := server, false, 512, uint16(1), make([]byte, 1500)
	send := func() error {
		_, err := conn.WriteToUDPAddrPort(out, peer)
		return errors.Join(err, conn.SetReadDeadline(time.Now().Add(time.Second)), ctx.Err())
	}
	for tries, err := 1, send(); ; {
		if err != nil {
			return err
		}
		n, source, readErr := conn.ReadFromUDPAddrPort(buf)
		switch {
		case errors.Is(readErr, os.ErrDeadlineExceeded) && tries < tftpTries:
			tries++
			err = send()
			continue
		case readErr != nil:
			return fmt.Errorf("TFTP of %s, at block %d: %w", name, next, readErr)
		case n < 4 || answered && source != peer:
			continue
		}
		last := false
		switch op, number := buf[1], binary.BigEndian.Uint16(buf[2:]); {
		case op == opError:
			return fmt.Errorf("TFTP of %s: %s", name, strings.TrimRight(string(buf[4:n]), "\x00"))
		case op == opOptions && !answered:
			_, value, found := strings.Cut(string(buf[2:n]), "blksize\x00")
			if found {
				value, _, _ = strings.Cut(value, "\x00")
				blockSize, _ = strconv.Atoi(value)
			}
			out = append(out[:0], 0, opAck, 0, 0)
		case op == opData && number == next:
			if _, err := into.Write(buf[4:n]); err != nil {
				return err
			}
			out = append(out[:0], 0, opAck, buf[2], buf[3])
			next, last = next+1, n-4 < blockSize
		default:
			continue
		}
		peer, answered, tries = source, true, 1
		err = send()
		if last {
			return err
		}
	}
}
