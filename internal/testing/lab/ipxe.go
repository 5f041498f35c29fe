//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// firmware plays iPXE for a Node, as far as the kernel's command line.
type firmware struct {
	host              *Host
	mac, uuid, server string
	// skipInstaller has it ask for the config that its installer would.
	skipInstaller bool
}

// uuidFor makes up a system UUID that is the same at every boot, and differs between machines.
func uuidFor(mac string) string {
	b := sha256.Sum256([]byte(mac))
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

// ask requests the machine's script once, and returns the config URL that it gives the kernel, if any.
func (f firmware) ask(ctx context.Context) (string, error) {
	hexhyp := strings.ReplaceAll(f.mac, ":", "-")
	query := url.Values{"mac": {hexhyp}, "uuid": {f.uuid}}
	script, err := f.host.get(ctx, "http://"+f.server+":8080/ipxe?"+query.Encode())
	if err != nil {
		return "", err
	}
	script = strings.NewReplacer(
		"${mac:hexhyp}", hexhyp, "${netX/mac:hexhyp}", hexhyp, "${net0/mac:hexhyp}", hexhyp,
		"${mac}", f.mac, "${netX/mac}", f.mac, "${net0/mac}", f.mac,
		"${uuid}", f.uuid, "${next-server}", f.server, "${proxydhcp/next-server}", f.server,
	).Replace(script)

	for line := range strings.Lines(script) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] != "kernel" {
			continue
		}
		for _, word := range words {
			name, value, _ := strings.Cut(word, "=")
			if f.skipInstaller {
				value = strings.Replace(value, "/installer.ign?", "/ignition?", 1)
			}
			if name == "ignition.config.url" || name == "flatcar.config.url" {
				return value, nil
			}
		}
		return "", nil
	}
	return "", errors.New("the script loads no kernel:\n" + script)
}

// askUntilServed asks until it is given a kernel, and logs each error that differs from the last.
func (f firmware) askUntilServed(ctx context.Context, console *transcript) (string, error) {
	for last := ""; ; {
		configURL, err := f.ask(ctx)
		if err == nil {
			return configURL, nil
		}
		if err.Error() != last {
			last = err.Error()
			fmt.Fprintln(console, "lab: iPXE:", last)
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}
