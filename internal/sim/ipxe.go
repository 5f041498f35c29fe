package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var setting = regexp.MustCompile(`\$\{(?:[\w.-]+/)?([\w-]+)(?::(\w+))?\}`)

// expand fills in iPXE's settings. One that is not set is empty.
func (m *Machine) expand(line string) string {
	return setting.ReplaceAllStringFunc(line, func(text string) string {
		match := setting.FindStringSubmatch(text)
		value := m.Settings[match[1]]
		switch match[1] {
		case "mac":
			value = m.MAC.String()
		case "next-server":
			value = m.server.Hostname()
		}
		switch match[2] {
		case "hexhyp":
			return strings.ReplaceAll(value, ":", "-")
		case "uristring":
			return url.QueryEscape(value)
		}
		return value
	})
}

// netboot returns the arguments of the kernel that it is given, or nil if it is sent
// to its disk.
func (m *Machine) netboot(ctx context.Context) (args []string, _ error) {
	again := m.server != nil
	first, err := m.discover(ctx, false)
	if again && errors.Is(err, errNoOffer) {
		m.did("disk")
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	tftp := netip.AddrPortFrom(first.server, m.Network.TFTPPort)
	if err := m.Network.ReadTFTP(ctx, m.Address, tftp, first.file, io.Discard); err != nil {
		return nil, err
	}
	second, err := m.discover(ctx, true)
	if err != nil {
		return nil, err
	}
	m.server, err = url.Parse(second.file)
	if err != nil || m.server.Host == "" {
		return nil, fmt.Errorf("its iPXE is offered %q, which is no script's URL", second.file)
	}
	if !again {
		m.did("loader")
	}
	args, err = m.runScript(ctx, m.server, 0)
	m.lastByteOnly = false
	switch {
	case err != nil:
	case args != nil:
		m.did("kernel")
	case again:
		m.did("disk")
	default:
		err = errors.New("its boot script has no kernel line, and rehearsal follows no menu or condition")
	}
	return args, err
}

// isHook matches the argument whose URL only a failing Ignition calls.
func isHook(arg string) bool { return strings.HasPrefix(arg, "pilotlight.failed=") }

// runScript follows a script's first chain, or else loads its kernel and initrds. It
// knows no other command.
func (m *Machine) runScript(ctx context.Context, at *url.URL, depth int) (args []string, _ error) {
	script, err := m.request(ctx, http.MethodGet, at.String(), "")
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(string(script), "#!ipxe") || depth > 8 {
		return nil, fmt.Errorf("%s is not an iPXE script that ends", at.Path)
	}
	for line := range strings.Lines(string(script)) {
		words := strings.Fields(line)
		if end := slices.IndexFunc(words, func(word string) bool { return word == "&&" || word == "||" }); end >= 0 {
			words = words[:end]
		}
		if len(words) < 2 || !slices.Contains([]string{"chain", "kernel", "initrd", "imgargs"}, words[0]) {
			continue
		}
		command, rest := words[0], words[1:]
		for len(rest) > 1 && strings.HasPrefix(rest[0], "-") {
			if slices.Contains([]string{"--name", "-n", "--timeout", "-t"}, rest[0]) && len(rest) > 2 {
				rest = rest[1:]
			}
			rest = rest[1:]
		}
		for i := range rest {
			rest[i] = m.expand(rest[i])
		}
		target, err := at.Parse(rest[0])
		switch {
		case command == "imgargs":
		case err != nil:
			return nil, fmt.Errorf("%.200q is not a URL", rest[0])
		case target.Host != at.Host:
			m.Notes = append(m.Notes, "nothing is fetched from "+target.Host)
		case command == "chain":
			m.lastByteOnly = false
			return m.runScript(ctx, target, depth+1)
		default:
			m.lastByteOnly = true
			if _, err := m.request(ctx, http.MethodGet, target.String(), ""); err != nil {
				return nil, err
			}
		}
		if command == "kernel" || command == "imgargs" {
			args = slices.DeleteFunc(append([]string{}, rest[1:]...), isHook)
		}
	}
	return args, nil
}
