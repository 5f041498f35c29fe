//go:build linux && e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// These tests take turns, and come before the parallel ones: firmware that is starved of CPU
// misses its own deadlines.

func TestVMCluster(t *testing.T) {
	s := startSite(t, lab.ServerConfig{Data: lab.Path(t, "examples/cluster")})
	s.StartDHCP()
	runs := func(members ...*lab.Machine) (count int) {
		for _, m := range members {
			count += strings.Count(m.Must("journalctl --sync; journalctl -t bootstrap"), "the cluster is bootstrapped")
		}
		return count
	}
	first := s.BootVM(lab.VMConfig{MAC: "52:54:00:a1:9c:01", Firmware: lab.BIOS})
	second := s.BootVM(lab.VMConfig{MAC: "52:54:00:a1:9c:02", Firmware: lab.UEFI})
	const thirdMAC = "52:54:00:a1:9c:03"
	workers := []*lab.Node{s.BootNode(lab.NodeConfig{MAC: "52:54:00:a1:9c:11"}), s.BootNode(lab.NodeConfig{MAC: "52:54:00:a1:9c:12"})}

	s.await(lifecycle.Confirmed, first.MAC, second.MAC, workers[0].MAC, workers[1].MAC)
	s.expect(first.Machine, "test ! -e /sys/firmware/efi && cat /etc/hostname", "controller1")
	s.expect(second.Machine, "test -e /sys/firmware/efi && cat /etc/hostname", "controller2")
	s.expectRefusal(first.Machine, "bootstrap.service")
	s.expectRefusal(second.Machine, "bootstrap.service")
	s.expectTimeOut(first.MAC, lifecycle.Bootstrapped, "2 of 3", thirdMAC)
	s.expectStage(lifecycle.Confirmed, second.MAC, workers[0].MAC, workers[1].MAC)
	if n := runs(first.Machine, second.Machine); n != 0 {
		t.Fatalf("with two of three up, the bootstrap ran %d times", n)
	}

	third := s.BootNode(lab.NodeConfig{MAC: thirdMAC}) // a container, as a third VM would show nothing new
	s.await(lifecycle.Ready, first.MAC, second.MAC, third.MAC, workers[0].MAC, workers[1].MAC)
	ran := string(s.bootstrap("control-plane").Success.MAC)
	s.check(mentions(first.Console(), "LAB: network boot"))
	s.check(mentions(second.Console(), "LAB: network boot"))
	for _, m := range []*lab.Machine{first.Machine, second.Machine, third.Machine} {
		if n := runs(m); n > 1 || (n == 1) != (m.MAC == ran) {
			t.Errorf("the bootstrap ran %d times on %s, and the server has it succeeding on %q", n, m.MAC, ran)
		}
	}
	if n := runs(first.Machine, second.Machine, third.Machine); n != 1 {
		t.Errorf("the bootstrap ran %d times in all", n)
	}
	for _, worker := range workers {
		worker.Must("test -s /var/lib/cluster/joined && test ! -e /etc/cluster/ca.key")
	}
}

func TestVMDisks(t *testing.T) {
	run := sample(t, "it is held until one disk matches")
	run("it is held until one disk matches", testDiskSelectors)
	run("Flatcar installs once under BIOS", func(t *testing.T) {
		testInstall(t, flatcar, lab.BIOS)
	})
	run("power is lost in layout and in bootstrap", testPowerLoss)
	run("power is lost in a turn and in its undoing", testPowerLossInATurn)
}

// testInstall installs a machine, reboots it, has the server lose its records, and reprovisions it.
func testInstall(t *testing.T, sys system, firmware lab.Firmware) {
	s := installSite(t, sys)
	s.server.Start()
	s.StartDHCP()
	vm := s.BootVM(lab.VMConfig{MAC: sys.mac, Firmware: firmware, Blank: 1})
	s.await(lifecycle.Installed, vm.MAC)
	s.await(lifecycle.Ready, vm.MAC)
	s.expectBoots(vm, 1, 1)
	s.expect(vm.Machine, "cat /etc/hostname && stat -c ' %a' /etc/app/token && touch /var/kept", "node1 400")

	s.server.Kill()
	s.server.Start()
	vm.Reboot()
	s.expectBoots(vm, 1, 2)
	vm.Must("test -e /var/kept")
	// The firmware would have come to the disk by itself if the server had been silent.
	console := vm.Console()
	if sent, booted := strings.Count(console, "this machine is installed"), strings.Count(console, "LAB: disk boot"); sent != booted {
		t.Fatalf("the server has sent it to its disk %d times, want %d", sent, booted)
	}

	s.expectGuarded(vm, 1)
	s.server.MustCLI("reprovision", vm.MAC, "--yes")
	s.await(lifecycle.Installed, vm.MAC)
	s.await(lifecycle.Ready, vm.MAC)
	s.expectBoots(vm, 2, 3)
	vm.Must("test ! -e /var/kept && test -s /etc/app/token")
}

// expectGuarded has the server lose its records. It then serves the installer, and only the guard keeps the disk.
func (s *site) expectGuarded(vm *lab.VM, disk int) {
	vm.PowerOff()
	s.server.Kill()
	s.check(os.RemoveAll(s.server.StatePath))
	s.server.Start() // which downloads its images again
	before := vm.DiskDigest(disk)
	vm.PowerOn()
	s.awaitProblem(vm.MAC, "an EFI system partition on /dev/", "pilotlight reprovision")
	vm.WaitConsole("the installer is held")
	if vm.DiskDigest(disk) != before {
		s.t.Fatal("its disk has changed")
	}
}

// testPowerLoss cuts one machine's power twice. Each time, what was not synced is lost.
func testPowerLoss(t *testing.T) {
	const large = "/etc/cluster/large"
	// stall says so on the console and hangs, unless it did that in an earlier boot.
	stall := func(name string) string {
		return fmt.Sprintf("note %s; [ $(wc -l </var/notes/%[1]s) -gt 1 ] || { echo stalled in %[1]s >/dev/console; sleep infinity; }", name)
	}
	content := strings.Repeat("0123456789abcdef", 1<<17)
	s := newSite(t,
		members(1, fmt.Sprintf("{members: 1, command: %q}", stall("bootstrap"))),
		// It notes what each boot finds, before the agent can repair it.
		withUnit("inspect.service", "Type=oneshot", "ExecStart=bash -c 'note found $(cat "+secretPath+"; wc -c <"+large+")'",
			"[Unit]", "Before=pilotlight-agent.service"),
		files{
			"bundles/src/large": content,
			"bundles/pki.yaml":  pki(secret, "- {path: "+large+", source: src/large}", fmt.Sprintf("script: %q", stall("layout"))),
		})
	s.StartDHCP()
	vm := s.BootVM(lab.VMConfig{MAC: mac(1)})
	for _, cut := range []struct {
		during string
		stage  lifecycle.Stage
	}{{"layout", lifecycle.Enrolled}, {"bootstrap", lifecycle.Confirmed}} {
		vm.WaitConsole("stalled in " + cut.during)
		vm.PowerOff()
		s.expectStage(cut.stage, vm.MAC)
		vm.PowerOn()
	}
	s.await(lifecycle.Ready, vm.MAC)
	whole := fmt.Sprint(secret, len(content))
	s.expect(vm.Machine, "cat /var/notes/found", whole+"\n"+whole)
	s.expect(vm.Machine, "wc -l </var/notes/layout; wc -l </var/notes/bootstrap", "2\n2")
}

// testPowerLossInATurn cuts the power just after the new files are placed, and again after the old ones are back.
func testPowerLossInATurn(t *testing.T) {
	const other = "/etc/cluster/other"
	bundle := func(text string, more ...string) string {
		return pki(text, append([]string{"- {path: " + other + ", content: " + text + "}"}, more...)...)
	}
	s := newSite(t, members(1, "{members: 1, command: note run, ready: '! grep new "+other+"'}"), files{"bundles/pki.yaml": bundle("old")},
		withUnit("service.service", "Type=oneshot", "ExecStart=bash -c 'note found $(cat "+secretPath+" "+other+")'",
			"[Unit]", "Requires=pilotlight-assets.target", "After=pilotlight-assets.target"))
	s.StartDHCP()
	vm := s.BootVM(lab.VMConfig{MAC: mac(1)})
	s.await(lifecycle.Ready, vm.MAC)
	const stall = `with=$(cat ` + other + `); note $with; [ $(wc -l </var/notes/$with) -gt 1 ] || { echo stalled with $with >/dev/console; sleep infinity; }`
	s.server.WriteData("bundles/pki.yaml", bundle("new", fmt.Sprintf("on_change: %q", stall)))
	s.awaitStatus(vm.MAC, "to be behind", func(m lifecycle.MachineStatus) bool { return m.Behind })
	s.server.MustCLI("rollout", "start", "main", "--yes", "--probe-timeout", "5s")
	for _, with := range []string{"new", "old"} {
		vm.WaitConsole("stalled with " + with)
		vm.PowerOff()
		vm.PowerOn()
	}
	s.awaitRollout("it has its old files back")
	vm.Until("[ $(wc -l </var/notes/found) = 3 ]")
	s.expect(vm.Machine, "cat /var/notes/found /var/notes/run", "oldold\nnewnew\noldold")
}
