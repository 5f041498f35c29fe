//go:build !linux

package dhcp

import (
	"errors"
	"fmt"
	"log/slog"
)

// openSockets refuses: sharing port 67 safely depends on how Linux delivers packets.
func openSockets(*slog.Logger) ([]socket, error) {
	return nil, fmt.Errorf("ProxyDHCP runs only on Linux: %w", errors.ErrUnsupported)
}

func listenShared(uint16) (socket, error) { return socket{}, errors.New("a DHCP probe needs Linux") }

func openLeasingSockets(log *slog.Logger) ([]socket, error) { return openSockets(log) }
