// Package tftp finds the iPXE loaders that are installed and serves them, from
// memory, over read-only TFTP. No request ever reaches the file system.
package tftp

import (
	"log/slog"
	"net/netip"
	"time"
)

// Config describes a Server.
type Config struct {
	// Addresses are the IPv4 addresses and ports to listen on. Firmware only
	// asks port 69. Use 0.0.0.0 to cover interfaces that come up later.
	Addresses []netip.AddrPort
	// Loaders are the only files served.
	Loaders *Loaders
	// Observe, if set, is told how each read request ended. It is called from
	// several goroutines and must not block.
	Observe func(Transfer)
	// Log defaults to discarding.
	Log *slog.Logger
}

// Outcome is how a read request ended.
type Outcome string

// The outcomes of a read request. Only Failed is a sign of trouble.
const (
	// Sent means that the client acknowledged the whole file.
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
	// Name is the file asked for. When it is Missing, it is any text that the
	// client chose.
	Name     string
	Outcome  Outcome
	Bytes    int64
	Duration time.Duration
	// Err is the cause when the outcome is Failed.
	Err error
}
