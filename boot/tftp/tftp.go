// Package tftp finds the boot loaders that are installed and serves them, from
// memory, over read-only TFTP. No name that a client sends is opened here.
package tftp

import (
	"io"
	"log/slog"
	"net/netip"
	"time"
)

// Config describes a Server.
type Config struct {
	// Address is the IPv4 address and port to listen on. Firmware only
	// asks port 69.
	Address netip.AddrPort
	Loaders *Loaders
	// Open, if set, is asked for any other file. The name is untrusted text from the client.
	Open func(name string, client, local netip.Addr) (io.ReadSeekCloser, bool)
	// Observe, if set, is called when a read request ends. It is called from
	// several goroutines and must not block.
	Observe func(Transfer)
	// MaxTransfers is the number of loaders that may be on their way at once. Each has a socket.
	MaxTransfers int
	// Log defaults to discarding.
	Log *slog.Logger
}

// Outcome is how a read request ended.
type Outcome string

// The outcomes of a read request. Only Failed is a sign of trouble.
const (
	// Sent means that the whole file was sent. The last block may be unacknowledged,
	// because a client sends that acknowledgement once, and then runs the file.
	Sent Outcome = "sent"
	// Probed means that the client only wanted the size, as UEFI does first.
	Probed Outcome = "probed"
	// Missing means that there is no such file. Loaders look for optional
	// files, such as autoexec.ipxe, on every boot.
	Missing Outcome = "missing"
	// Failed means that the transfer broke off, or the server was too busy.
	Failed Outcome = "failed"
)

// Transfer is one finished read request.
type Transfer struct {
	Client netip.Addr
	// Name is the file asked for. When the outcome is Missing, it is untrusted text.
	Name    string
	Outcome Outcome
	sent    int64
	// Took is the time since the request. A client that went silent did so up to 18 seconds ago.
	Took time.Duration
	// Err is the cause when the outcome is Failed.
	Err error
}
