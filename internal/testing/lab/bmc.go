//go:build linux

package lab

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
)

// Tool returns the command that runs ipmi_sim, perfdhcp, dhcrelay or a DHCP client. It first unpacks those.
func (l *Lab) Tool(name string) []string {
	l.t.Helper()
	tools := l.run(filepath.Join(l.cache.scripts, "prepare"), "tools")
	return []string{"env", "LD_LIBRARY_PATH=" + filepath.Join(tools, "lib"), filepath.Join(tools, "bin", name)}
}

// Wire returns the VM as a BMC on the host sees it. That fetches virtual media as it powers the VM on.
func (vm *VM) Wire(host *Host) *bmctest.Machine {
	return &bmctest.Machine{UUID: uuidFor(vm.MAC), MACs: []string{vm.MAC}, Switched: func(on bool, from string) {
		if !on {
			vm.PowerOff()
			return
		}
		if vm.once = from; strings.HasPrefix(from, "http") {
			vm.once = onceFromCD
			if err := host.fetchByRanges(from, vm.CD()); err != nil {
				fmt.Fprintln(vm.console, "lab: its BMC has no media:", err)
				return
			}
		}
		vm.PowerOn()
	}}
}

// fetchByRanges reads as a BMC does: the length first, and then a part at a time.
func (h *Host) fetchByRanges(url, name string) error {
	const part = 1 << 20
	head, err := h.Client().Head(url)
	if err != nil {
		return err
	}
	_ = head.Body.Close()
	var image bytes.Buffer
	for at := int64(0); at < head.ContentLength; at += part {
		request, _ := http.NewRequest(http.MethodGet, url, nil) // the URL has just worked
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", at, at+part-1))
		response, err := h.Client().Do(request)
		if err != nil {
			return err
		}
		_, err = io.Copy(&image, response.Body)
		_ = response.Body.Close()
		if err != nil || response.StatusCode != http.StatusPartialContent {
			return cmp.Or(err, fmt.Errorf("GET %s: %s", url, response.Status))
		}
	}
	return os.WriteFile(name, image.Bytes(), 0o600)
}

// StartRedfish gives a machine a BMC at the host's address.
func (h *Host) StartRedfish(m *bmctest.Machine, quirks bmctest.Quirks) *bmctest.Redfish {
	h.lab.t.Helper()
	return bmctest.NewRedfish(h.lab.t, m, quirks, h.Listen(443))
}

const ipmiConfig = `name "lab"
set_working_mc 0x20
startlan 1
  addr %s 623
  priv_limit admin
  allowed_auths_operator md5
  guid %s
endlan
chassis_control %q
user 2 true %q %q operator 10 md5
`

// StartIPMI gives a machine Debian's ipmi_sim as its BMC, at the host's address.
func (h *Host) StartIPMI(m *bmctest.Machine) {
	l := h.lab
	l.t.Helper()
	dir, guid := l.tempDir("ipmi"), strings.ReplaceAll(m.UUID, "-", "")
	chassis, err := net.Listen("unix", dir+"/socket")
	l.check(err)
	l.onClose(func() { _ = chassis.Close() })
	go func() { _ = (&http.Server{Handler: chassisOf(m)}).Serve(chassis) }() // until it is closed
	for name, text := range map[string]string{
		"lan.conf": fmt.Sprintf(ipmiConfig, h.Addr, guid, dir+"/chassis", bmctest.Username, bmctest.Password),
		"sim.emu": "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr\n" +
			"mc_set_guid 0x20 " + guid + "\nmc_enable 0x20\n",
		"chassis": "#!/bin/sh\nexec curl --silent --unix-socket " + dir + "/socket --data \"$*\" http://chassis/\n",
	} {
		l.check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	sim, log := append(l.Tool("ipmi_sim"), "-n", "-c", dir+"/lan.conf", "-f", dir+"/sim.emu", "-s", dir), l.newLog(h.Name)
	l.await("ipmi_sim to listen", l.spawn(logTo(log, h.Command(sim[0], sim[1:]...))), log, func() error {
		return h.Run("grep", ":026F ", "/proc/net/udp").Err()
	})
}

// chassisOf answers the commands that ipmi_sim gives its script.
func chassisOf(m *bmctest.Machine) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch command := string(body); command {
		case "get power":
			fmt.Fprintln(w, map[bool]string{true: "power:1", false: "power:0"}[m.IsOn()])
		case "set power 0", "set power 1":
			m.Switch(command == "set power 1")
		case "set boot pxe":
			m.BootOnce(onceFromNetwork)
		}
	}
}
