//go:build linux && e2e && accidents

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// rackInstaller stops half way on the third machine's blank disk, with the partition table written.
const rackInstaller = `
variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /opt/installer
      mode: 0500
      contents:
        inline: |
          #!/bin/bash
          set -euo pipefail
          echo the installer has started >/dev/console
          mac=$(grep -o 'ignition?mac=[^ ]*' /proc/cmdline | cut -d= -f2) mirror={{pilotlight_url}}/assets/flatcar
          if [[ $mac == *-03 ]] && cmp --silent --bytes 512 /dev/sda /dev/zero; then
            curl --silent "$mirror/1.0.0/flatcar_production_image.bin.bz2" | zstd -d |
              dd of=/dev/sda bs=8M count=8 iflag=fullblock oflag=direct || true
            echo the installer is half way >/dev/console
            sleep infinity
          fi
          curl --fail --retry 10 --retry-connrefused --output /run/ignition.json "{{pilotlight_url}}/ignition?mac=$mac&os=installed"
          flatcar-install -d /dev/sda -b "$mirror" -i /run/ignition.json
          systemctl reboot
systemd:
  units:
    - name: installer.service
      enabled: true
      contents: |
        [Service]
        ExecStart=/opt/installer
        [Install]
        WantedBy=multi-user.target
`

// rack is three machines that install to disk, beside a group that would install any machine.
type rack struct {
	*site
	vms []*lab.VM
	// started counts the installers that each has been allowed to start.
	started []int
}

func installedGroup(address string, aliases ...string) string {
	return fmt.Sprintf("{selector: {mac: %q, os: installed}, profile: node, bootstrap: main, aliases: [%s]}", address, strings.Join(aliases, ","))
}

func newRack(t *testing.T) *rack {
	definitions := files{
		"ignition/install.yaml": rackInstaller,
		"profiles/install.yaml": inMemory + "ignition_id: install.yaml\ninstaller: installer.service\n",
		"groups/any.yaml":       "{profile: install}",
		"bootstraps/main.yaml":  "{members: 3, command: echo the bootstrap has run >/dev/console}",
	}
	for n := 1; n <= 3; n++ {
		definitions[groupPath(n)] = installedGroup(mac(n), fmt.Sprintf("%q", mac(10+n)))
	}
	r := &rack{site: newSite(t, definitions), started: []int{1, 1, 2}}
	r.serveAsAssets(flatcar, r.Release(flatcar.name))
	r.StartDHCP()
	for n, firmware := range []lab.Firmware{lab.BIOS, lab.UEFI, lab.BIOS} {
		r.vms = append(r.vms, r.NewVM(lab.VMConfig{MAC: mac(n + 1), Firmware: firmware, Blank: 1}))
	}
	return r
}

func (r *rack) powerOff() {
	for _, vm := range r.vms {
		vm.Must("sync")
		vm.PowerOff()
	}
}

// expectUnharmed fails unless each machine is running the system that it first installed.
func (r *rack) expectUnharmed() {
	r.t.Helper()
	runs := 0
	for i, vm := range r.vms {
		r.expect(vm.Machine, "grep -c lab.from=disk /proc/cmdline; cat /var/kept "+secretPath, "1\n"+vm.Name+"\n"+secret)
		if n := strings.Count(vm.Console(), "the installer has started"); n != r.started[i] {
			r.t.Fatalf("%s has started its installer %d times, want %d", vm.Name, n, r.started[i])
		}
		runs += strings.Count(vm.Console(), "the bootstrap has run")
	}
	if runs != 1 {
		r.t.Fatalf("the bootstrap has run %d times", runs)
	}
}

// expectGuarded boots a machine that the server takes for a new one, and leaves it booting from its disk.
func (r *rack) expectGuarded(vm *lab.VM, says ...string) {
	r.t.Helper()
	before := vm.DiskDigest(1)
	vm.PowerOn()
	r.eventually(vm.MAC+" to be listed", func() error { return mentions(r.server.MustCLI("machines"), vm.MAC) })
	r.awaitProblem(vm.MAC, append(says, "an EFI system partition on /dev/sda", "pilotlight reprovision")...)
	vm.PowerOff()
	if vm.DiskDigest(1) != before {
		r.t.Fatalf("the disk of %s has changed", vm.Name)
	}
	vm.PowerOn()
}

// step logs what an operator would see after an accident.
func (r *rack) step(name string, do func()) {
	began := time.Now()
	do()
	r.expectUnharmed()
	r.t.Logf("%s (%s):\n%s\n%s", name, time.Since(began).Round(time.Second), r.server.MustCLI("machines"), r.server.MustCLI("bootstrap", "status"))
}

func TestAccidentsOverwriteNoSystem(t *testing.T) {
	r := newRack(t)
	first, second, third := r.vms[0], r.vms[1], r.vms[2]
	backup := filepath.Join(t.TempDir(), "backup.tar.gz")

	r.step("an install loses power half way", func() {
		for _, vm := range []*lab.VM{first, second} {
			vm.PowerOn()
		}
		r.await(lifecycle.Installed, first.MAC, second.MAC)
		r.await(lifecycle.Confirmed, first.MAC, second.MAC)
		third.PowerOn()
		third.WaitConsole("the installer is half way")
		third.PowerOff()
		r.server.MustCLI("backup", backup) // the gate is shut, and the third may try again
		third.PowerOn()
		r.await(lifecycle.Ready, third.MAC, first.MAC, second.MAC)
		for _, vm := range r.vms {
			vm.Must("echo " + vm.Name + " >/var/kept")
		}
	})

	r.step("the state folder is lost", func() {
		r.powerOff()
		r.server.Kill()
		r.check(os.RemoveAll(r.server.StatePath))
		r.server.Start()
		// The first waits out the guard's five minutes, and then finds its disk by itself.
		before, boots := first.DiskDigest(1), first.Boots()
		first.PowerOn()
		r.awaitProblem(first.MAC, "no record of", "pilotlight reprovision")
		first.WaitConsole("the installer is held")
		if first.DiskDigest(1) != before {
			t.Fatal("the first machine's disk has changed")
		}
		for _, vm := range []*lab.VM{second, third} {
			r.expectGuarded(vm, "no record of")
			vm.WaitUp()
		}
		lab.Eventually(t, 8*time.Minute, "the guard to give up", func() error { return mentions(first.Console(), "nothing was installed") })
		first.WaitBoots(boots + 2)
		r.check(mentions(r.bootstrap("main").Summary, "may have run already", "bootstrap skip"))
	})

	r.step("an older backup is restored", func() {
		r.powerOff()
		r.server.Stop()
		r.server.MustCLI("restore", backup, "--state-path", r.server.StatePath, "--replace", "--yes")
		r.server.Start()
		r.check(mentions(r.bootstrap("main").Summary, "may have run already", "has not reported since the records were restored"))
		r.expectGuarded(third, "no record of")
		r.awaitProblem(third.MAC, "a key that is not on record")
		first.PowerOn()
		second.PowerOn()
		r.await(lifecycle.Ready, first.MAC, second.MAC)
		r.check(mentions(r.bootstrap("main").Summary, "has succeeded"))
	})

	r.step("MACs change", func() {
		r.powerOff()
		// The first keeps one NIC of two, the second none, and the third's addresses change places.
		r.server.WriteData(groupPath(1), installedGroup(mac(21), fmt.Sprintf("%q", mac(11))))
		r.server.WriteData(groupPath(3), installedGroup(mac(13), fmt.Sprintf("%q", mac(3))))
		r.eventually("the groups to be loaded", func() error { return mentions(r.server.MustCLI("machines"), mac(21), mac(13)) })
		first.ReplaceNIC(mac(21))
		second.ReplaceNIC(mac(22))
		seen := r.machine(first.MAC).LastSeen
		first.PowerOn()
		third.PowerOn()
		first.WaitUp()
		third.WaitUp()
		r.expectGuarded(second, "no record of")
		r.awaitStatus(first.MAC, "to report", func(m lifecycle.MachineStatus) bool {
			return m.Stage == lifecycle.Ready && m.LastSeen.After(seen) && string(m.FormerMAC) == mac(1)
		})
		r.awaitProblem(third.MAC, "a key that is not on record", "pilotlight reprovision "+mac(13))
	})

	r.step("groups vanish beside the catch-all", func() {
		r.powerOff()
		for _, n := range []int{1, 3} {
			r.check(os.Rename(filepath.Join(r.server.DataPath, groupPath(n)), filepath.Join(t.TempDir(), "away")))
		}
		r.awaitStatus(first.MAC, "to say that its group is gone", func(m lifecycle.MachineStatus) bool { return strings.Contains(m.Waiting, `"node1" is gone`) })
		for _, vm := range r.vms {
			vm.PowerOn()
		}
	})

	r.server.WriteData(groupPath(3), installedGroup(mac(3)))
	r.awaitStatus(third.MAC, "to have its group again", func(m lifecycle.MachineStatus) bool { return m.Group == "node3" })
	r.server.MustCLI("reprovision", third.MAC, "--yes")
	third.PowerOff()
	third.PowerOn()
	r.await(lifecycle.Installed, third.MAC)
	r.await(lifecycle.Ready, third.MAC)
	r.step("one is reprovisioned", func() {
		third.Must("test ! -e /var/kept && echo " + third.Name + " >/var/kept")
		r.started[2]++
	})
}

// These are the points that TestTerraformInterrupted leaves out, because each builds two clusters.
func TestAccidentsInterruptTerraform(t *testing.T) {
	testInterrupted(t, []interruption{
		{"/apply", 1}, {"/apply", 3}, {"/apply", 6}, {"/apply", 7}, {"/apply", 9}, {"/apply", 11}, {"/wait", 1}, {"/wait", 10},
	})
}
