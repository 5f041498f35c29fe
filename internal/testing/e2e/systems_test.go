//go:build linux && e2e && systems

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// These tests meet what an installed Flatcar or Fedora CoreOS does to a machine. They take turns, as the VMs do.

const sentToDisk = "this machine is installed"

func (s *site) installTo(sys system, config lab.VMConfig) *lab.VM {
	s.t.Helper()
	s.server.Start()
	s.StartDHCP()
	config.MAC = sys.mac
	vm := s.BootVM(config)
	s.await(lifecycle.Installed, vm.MAC)
	return vm
}

func (s *site) reinstall(vm *lab.VM) {
	s.t.Helper()
	vm.Must("touch /var/kept")
	s.server.MustCLI("reprovision", vm.MAC, "--yes")
	vm.Until("journalctl -u pilotlight-agent | grep 'was reprovisioned'")
	if vm.Exec("test -d /sys/firmware/efi").Err() == nil {
		vm.Until("efibootmgr | grep BootNext")
	}
	vm.Reboot()
	s.await(lifecycle.Installed, vm.MAC)
	s.await(lifecycle.Ready, vm.MAC)
	vm.Must("test ! -e /var/kept && test -s /etc/app/token")
}

func TestSystemOnTheSecondDisk(t *testing.T) {
	for name, c := range map[string]struct {
		system
		lab.Firmware
	}{"Flatcar under BIOS": {flatcar, lab.BIOS}, "Fedora CoreOS under UEFI": {fedora, lab.UEFI}, "Flatcar under UEFI": {flatcar, lab.UEFI}} {
		t.Run(name, func(t *testing.T) {
			s := installSite(t, c.system)
			s.selectDisk("{path: " + lab.Disk(2) + "}")
			vm := s.installTo(c.system, lab.VMConfig{Firmware: c.Firmware, Blank: 2})
			blank := vm.DiskDigest(1)
			s.await(lifecycle.Ready, vm.MAC)
			for range 3 {
				vm.Reboot()
			}
			s.expectBoots(vm, 1, 4)
			if n := strings.Count(vm.Console(), sentToDisk); n != 4 {
				t.Fatalf("it has asked the network before %d of its 4 boots from the disk", n)
			}
			vm.Must("[ $(lsblk -no pkname $(findmnt -no source /)) = $(basename $(realpath " + lab.Disk(2) + ")) ]")
			s.reinstall(vm)
			s.expectBoots(vm, 2, 5)
			if vm.DiskDigest(1) != blank {
				t.Error("the first disk has changed")
			}
		})
	}
}

// Each drive is first in one order, and each fixed one is the target in one.
func TestSystemInstallsToTheSelectedDisk(t *testing.T) {
	for _, c := range []struct {
		system
		lab.Firmware
		drives   []lab.Drive
		target   lab.Drive
		selector string
	}{
		{flatcar, lab.BIOS, []lab.Drive{stick, largeNVMe, smallNVMe, sataDisk}, smallNVMe, "{pick: smallest}"},
		{flatcar, lab.UEFI, []lab.Drive{smallNVMe, sataDisk, stick, largeNVMe}, smallNVMe, "{pick: smallest}"},
		{fedora, lab.BIOS, []lab.Drive{sataDisk, stick, smallNVMe, largeNVMe}, largeNVMe, "{serial: NVME2}"},
		{fedora, lab.UEFI, []lab.Drive{largeNVMe, smallNVMe, stick, sataDisk}, sataDisk, "{transport: sata}"},
	} {
		t.Run(fmt.Sprint(c.name, " under ", c.Firmware), func(t *testing.T) {
			l := lab.New(t)
			l.UseUSB()
			s := newInstallSite(t, l, c.system, l.Release(c.name))
			d := bootWithDrives(s, lab.VMConfig{MAC: c.mac, Firmware: c.Firmware, Drives: c.drives}, c.target, "{transport: nvme}")
			d.expectInventory(hardware.FromLoader)
			d.expectHeld("2 of its disks match")
			s.selectDisk("{serial: STICK1}")
			d.expectHeld("none of its disks matches")
			s.check(mentions(s.machine(c.mac).Problem, "never matches, as it is USB"))
			s.selectDisk(c.selector)
			d.expectInstalled()
		})
	}
}

func TestSystemTakesInventoryAndThenInstallsFromTheSheet(t *testing.T) {
	for _, sys := range []system{flatcar, fedora} {
		t.Run(sys.name, func(t *testing.T) {
			s := installSite(t, sys)
			_, boot, _ := strings.Cut(string(s.read(s.server.DataPath+"/"+sys.profile())), "\nboot:")
			s.server.WriteData("profiles/inventory.yaml", "install: {os: "+sys.name+", inventory_only: true}\nboot:"+boot)
			s.server.WriteData("groups/unlisted.yaml", "{selector: {maker: Example Inc.}, profile: inventory}")
			d := bootWithDrives(s, lab.VMConfig{MAC: mac(7), Drives: []lab.Drive{sataDisk}}, sataDisk, "{}")
			s.eventually("it to ask to boot", func() error { return s.server.CLI("machines", mac(7)).Err() })
			d.expectInventory(hardware.FromInstaller)
			d.vm.WaitConsole("only takes its inventory")
			d.expectUnchanged()

			s.server.WriteData("found.csv", s.server.MustCLI("machines", "--group", "unlisted", "--csv"))
			s.server.WriteData("groups/found.yaml", "for_each: found.csv\nid: '{{.name}}'\nselector: {mac: '{{.mac}}'}\n"+
				"profile: "+sys.name+"\nbundles: [node1-secrets]\nmetadata: {hostname: '{{.name}}', ssh_keys: [a]}")
			s.check(s.startWait(mac(7), lifecycle.Installed, 2*patience).WaitFor(2 * patience).Err())
			d.expectInstalled()
			s.expectBoots(d.vm, 2, 1)
		})
	}
}

// With disk_boot: exit, the firmware starts the disk's generic loader, as it does whenever the server is down.
func TestSystemThatPutsItselfFirstIsReprovisioned(t *testing.T) {
	s := installSite(t, fedora)
	s.edit(fedora.profile(), "ignition_id:", "disk_boot: exit\nignition_id:")
	vm := s.installTo(fedora, lab.VMConfig{Firmware: lab.UEFI, Blank: 1})
	vm.WaitConsole("LAB: disk boot")
	s.await(lifecycle.Ready, vm.MAC)
	vm.Must(`first=$(efibootmgr | sed -n 's/^BootOrder: \(....\).*/\1/p'); efibootmgr | grep "^Boot$first. Fedora"`)
	asked := strings.Count(vm.Console(), sentToDisk)
	vm.Reboot()
	if strings.Count(vm.Console(), sentToDisk) != asked {
		t.Fatal("it still asks the network, so this test shows nothing")
	}
	s.reinstall(vm)
}

func TestSystemWithPartitionsAKernelArgumentAndAProxy(t *testing.T) {
	s := installSite(t, flatcar)
	s.selectDisk("{path: " + lab.Disk(1) + "}")
	// Nothing answers at the proxy's address, so whatever is sent there is never fetched.
	s.edit(flatcar.config(), "storage:\n", `ignition:
  proxy: {http_proxy: "http://10.77.0.9:3128", https_proxy: "http://10.77.0.9:3128"}
kernel_arguments: {should_exist: [lab.added=1]}
storage:
  disks: [{device: `+lab.Disk(2)+`, wipe_table: true, partitions: [{label: data, size_mib: 64}]}]
  filesystems: [{device: /dev/disk/by-partlabel/data, format: ext4, path: /srv/data, with_mount_unit: true}]
`)
	s.edit(flatcar.config(), "  files:\n", "  files:\n    - {path: /srv/data/mark, contents: {inline: written}}\n")
	vm := s.installTo(flatcar, lab.VMConfig{Blank: 2})
	vm.WaitConsole("LAB: rebooting for kernel arguments")
	s.await(lifecycle.Ready, vm.MAC)
	s.expect(vm.Machine, "grep -o lab.added=1 /proc/cmdline; findmnt -no partlabel /srv/data; cat /srv/data/mark", "lab.added=1\ndata\nwritten")
}

// A boot from the disk has no hook, so the stage is known only from what Ignition has fetched.
func TestSystemWhoseFirstBootFails(t *testing.T) {
	for stage, c := range map[string]struct {
		system
		at, fault string
	}{
		"files": {flatcar, "  files:\n", "    - {path: /etc/app.conf, overwrite: true, user: {name: nobody-of-that-name}, contents: {inline: a}}\n"},
		"disks": {fedora, "storage:\n", "  disks: [{device: /dev/sdz, wipe_table: true}]\n"},
	} {
		t.Run(stage, func(t *testing.T) {
			s := installSite(t, c.system)
			s.edit(c.config(), c.at, c.at+c.fault)
			vm := s.installTo(c.system, lab.VMConfig{Blank: 1})
			vm.WaitConsole("LAB: emergency")
			s.awaitProblem(vm.MAC, "Ignition failed, or is still busy, in its "+stage+" stage", "boot it again")
			s.check(mentions(vm.Console(), "Full config:"))
			if strings.Contains(vm.Console(), "for%20a%20secret") || strings.Contains(vm.Console(), "ticket%09") {
				t.Error("a secret is on the console")
			}
			vm.PowerOff()
			s.edit(c.config(), c.fault, "")
			vm.PowerOn()
			s.await(lifecycle.Ready, vm.MAC)
			s.expectBoots(vm, 1, strings.Count(vm.Console(), "LAB: disk boot"))
		})
	}
}

func TestSystemWithSELinuxEnforcing(t *testing.T) {
	l := lab.New(t)
	l.UseSELinux()
	definitions := base()
	definitions[groupPath(1)] = group(1, "bootstrap: main")
	definitions["profiles/node.yaml"] = strings.Replace(definitions["profiles/node.yaml"], "quiet,", "quiet, security=selinux, enforcing=1,", 1)
	definitions["bundles/pki.yaml"] = pki(secret,
		"- {path: /etc/ssl/private/key.pem, content: a, mode: '0400'}",
		"- {path: /srv/labelled, content: b, selinux: httpd_sys_content_t}")
	s := &site{l, t, l.StartServer(lab.ServerConfig{Files: definitions})}
	s.StartDHCP()
	vm := s.BootVM(lab.VMConfig{MAC: mac(1)})
	s.await(lifecycle.Ready, vm.MAC)
	s.expect(vm.Machine, "cat /sys/fs/selinux/enforce; echo; wc -l </var/notes/run", "1\n1")
	s.expect(vm.Machine, "stat -c %C /srv/labelled | cut -d: -f3", "httpd_sys_content_t")
	// The others have the label that the policy gives their paths, and not that of the folder they were staged in.
	s.expect(vm.Machine, "restorecon -nv "+secretPath+" /etc/cluster /etc/ssl/private/key.pem", "")

	// A rollout labels its files in the same way, and those that it puts back keep their labels.
	const labelled = "- {path: /srv/labelled, content: %s, selinux: httpd_sys_content_t}"
	for _, c := range []struct {
		content, onChange string
		status            int
	}{{"c", "note reload", 0}, {"d", "grep -v d /srv/labelled", 1}} {
		s.server.WriteData("bundles/pki.yaml", pki("key-"+c.content, fmt.Sprintf(labelled, c.content), "on_change: "+c.onChange))
		s.awaitStatus(vm.MAC, "to be behind", func(m lifecycle.MachineStatus) bool { return m.Behind })
		if result := s.startRollout().Wait(); result.Status != c.status {
			t.Fatal(result)
		}
		s.expect(vm.Machine, "cat "+secretPath+" /srv/labelled; stat -c :%C /srv/labelled | cut -d: -f4; restorecon -nv "+secretPath,
			"key-cchttpd_sys_content_t")
	}
	t.Log(vm.Must("stat -c '%C %n' " + secretPath + "; journalctl | grep 'avc: ' | tail"))
}

// This is make e2e-real, on the only releases that the lab can have.
func TestSystemsLaidOutAsReleases(t *testing.T) {
	for _, sys := range []system{flatcar, fedora} {
		t.Run(sys.name, func(t *testing.T) { testRelease(t, sys, lab.New(t).Release(sys.name)) })
	}
}
