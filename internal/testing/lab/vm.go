//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Firmware is how a VM starts.
type Firmware int

const (
	// BIOS is SeaBIOS, whose network ROM is itself an iPXE.
	BIOS Firmware = iota
	// UEFI is OVMF with its own PXE client.
	UEFI
	// HTTPBoot is OVMF with PXE turned off, which leaves its HTTP Boot client.
	HTTPBoot
	// SecureBoot is OVMF with Microsoft's keys, enforcing.
	SecureBoot
	// TestKey is OVMF enforcing with Debian's published test key alone. See Lab.SignForTestKey.
	TestKey
	// ARM64 is UEFI on QEMU's virt board. It has no disk and no shell, and needs Lab.OtherFirmware.
	ARM64
)

// firmwares has each firmware's name, and for UEFI the files of its code and of its initial settings.
var firmwares = [...]struct{ name, code, settings string }{
	BIOS:       {name: "BIOS"},
	UEFI:       {"UEFI", "/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"},
	HTTPBoot:   {"HTTP Boot", "/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"},
	SecureBoot: {"Secure Boot", "/usr/share/OVMF/OVMF_CODE_4M.ms.fd", "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"},
	TestKey:    {"a test key", "/usr/share/OVMF/OVMF_CODE_4M.snakeoil.fd", "/usr/share/OVMF/OVMF_VARS_4M.snakeoil.fd"},
	ARM64:      {"arm64", "/usr/share/AAVMF/AAVMF_CODE.fd", "/usr/share/AAVMF/AAVMF_VARS.fd"},
}

func (f Firmware) String() string { return firmwares[f].name }

// VMConfig describes a VM. Only MAC is required.
type VMConfig struct {
	MAC      string
	Name     string // in logs
	Firmware Firmware
	// Blank is how many empty disks the VM has, for a Release to install to. With none, it has one that
	// already has the guest. Disk names them, and a single one is /dev/sda.
	Blank int
	// Drives take the place of Blank. They are empty too, and are plugged in in this order.
	Drives []Drive
	// Diskless leaves it with no disk at all, so it can boot only a Release.
	Diskless bool
	// Large gives it the memory and the disks that a real release needs.
	Large bool
	// Remote puts the VM behind the router of Lab.StartRelay.
	Remote bool
	// DiskOnly keeps it from the network, except for a boot that its BMC asks for. See VM.Wire.
	DiskOnly bool
	// Stick is an image that is plugged in by USB, and comes first in the boot order.
	Stick string
	// TPM is the folder of swtpm's state, if it has one. OldTPM makes that a TPM 1.2.
	TPM    string
	OldTPM bool
	// Args are further arguments for QEMU.
	Args []string
}

// VM is a QEMU machine that boots from the network first and from its disks second. UEFI firmware is given that
// order once, and then keeps its own. It needs the lab's DHCP server, and console=ttyS0 among its kernel's arguments.
// Its initramfs runs Ignition's own units on the first boot of a root. It prints "LAB: network boot",
// "LAB: live boot" or "LAB: disk boot", and "LAB: emergency" after a failure, five minutes before it reboots.
//
// PowerOff kills QEMU, so whatever the guest had not synced is lost.
type VM struct {
	*Machine

	lab       *Lab
	config    VMConfig
	dir, port string
	ordered   bool   // its firmware has stored its boot order
	once      string // what its BMC has asked it to boot from next
}

// BootVM is NewVM and PowerOn. It returns at once.
func (l *Lab) BootVM(config VMConfig) *VM {
	l.t.Helper()
	vm := l.NewVM(config)
	vm.PowerOn()
	return vm
}

// NewVM makes a VM that is off.
func (l *Lab) NewVM(config VMConfig) *VM {
	l.t.Helper()
	name := l.machineName("vm", config.Name, config.MAC)
	vm := &VM{lab: l, config: config, dir: l.tempDir("vm"), port: l.newPort()}
	vm.Machine = &Machine{Name: name, MAC: config.MAC, t: l.t, console: l.newLog(name + "-console"), boot: vm.bootOnce}
	vm.TPM = config.TPM
	l.check(l.bridge.ip("tuntap add "+vm.port+" mode tap", "link set "+vm.port+" master "+bridgeFor(config.Remote)+" up"))
	vm.Wipe()
	l.onClose(vm.PowerOff)
	l.logs = append(l.logs, namedLog{name + "-journal", vm.journal})
	return vm
}

// Wipe turns the VM off and puts its disk and firmware settings back as they were when it was made.
func (vm *VM) Wipe() {
	vm.t.Helper()
	vm.PowerOff()
	if settings := firmwares[vm.config.Firmware].settings; settings != "" {
		vm.lab.run("cp", settings, vm.file("vars.fd"))
	}
	vm.ordered = false
	if vm.config.Blank+len(vm.config.Drives) == 0 && !vm.config.Diskless {
		vm.lab.run("cp", "--sparse=always", filepath.Join(vm.lab.system, "disk.img"), vm.diskFile(1))
	}
	for i, drive := range vm.config.blankDrives() {
		vm.lab.check(os.WriteFile(vm.diskFile(i+1), nil, 0o600))
		vm.lab.check(os.Truncate(vm.diskFile(i+1), drive.MB*1e6&^4095))
	}
}

// ReplaceNIC gives a VM that is off another address. It puts the network first again, which UEFI firmware would not.
func (vm *VM) ReplaceNIC(mac string) { vm.MAC, vm.ordered = mac, false }

func (vm *VM) file(name string) string { return filepath.Join(vm.dir, name) }

// journal returns the journal for a failed test, without waiting for a VM that cannot give it.
func (vm *VM) journal() string {
	sh := vm.read().shell
	if sh == nil {
		return "the VM is not up"
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	result, err := sh(ctx, "journalctl --no-pager --no-hostname --lines=2000")
	if err != nil {
		return err.Error()
	}
	return result.Stdout + result.Stderr
}

// bootOnce runs one QEMU for each boot, so the end of a boot is never in doubt.
func (vm *VM) bootOnce(ctx context.Context, up func(shell)) (again bool, err error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return false, err
	}
	defer ours.Close()
	tpm, tpmArgs, err := vm.powerTPM(ctx)
	if err != nil {
		return false, errors.Join(err, theirs.Close())
	}
	defer tpm.kill()
	program, args := vm.qemu()
	args = append(args, tpmArgs...)
	vm.once = ""
	cmd := logTo(vm.console, vm.lab.bridge.command(program, args...))
	cmd.ExtraFiles = []*os.File{theirs}
	before := len(vm.console.String())
	qemu, err := start(ctx, cmd)
	_ = theirs.Close()
	if err != nil {
		return false, err
	}

	newPortShell(ours).serve(func(sh shell) {
		vm.ordered = vm.config.Firmware != BIOS && !vm.config.DiskOnly
		up(sh)
	})
	if status := qemu.wait(); status != 0 {
		return false, fmt.Errorf("QEMU exited with status %d:\n%s", status, tail(vm.Console(), 5))
	}
	// QEMU exits alike for a reset and for a power-off.
	return !strings.Contains(vm.console.String()[before:], "reboot: Power down"), nil
}

// bootIndex returns a device's place in the boot order. OVMF would undo a system's changes to match it.
func (vm *VM) bootIndex(place int) string {
	if vm.ordered {
		return ""
	}
	return fmt.Sprint(",bootindex=", place)
}

func (vm *VM) qemu() (program string, args []string) {
	firmware, nic := vm.config.Firmware, "virtio-net-pci,netdev=net,mac="+vm.MAC
	if !vm.config.DiskOnly || vm.once == onceFromNetwork {
		nic += vm.bootIndex(1)
	}
	memory := "1024"
	if vm.config.Large {
		memory = "4096"
	}
	args = []string{
		"-m", memory, "-uuid", uuidFor(vm.MAC),
		"-nodefaults", "-display", "none", "-serial", "file:/dev/stdout", "-no-reboot",
		"-boot", "reboot-timeout=2000" + map[bool]string{true: ",strict=on"}[vm.config.DiskOnly],
		"-device", "virtio-rng-pci",
		"-chardev", "socket,id=shell,fd=3",
		"-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=shell",
		"-netdev", "tap,id=net,script=no,downscript=no,ifname=" + vm.port,
	}
	if firmware != BIOS {
		nic += ",romfile=" // or the firmware would be handed an iPXE
		args = append(args,
			"-drive", "if=pflash,format=raw,readonly=on,file="+firmwares[firmware].code,
			"-drive", "if=pflash,format=raw,file="+vm.file("vars.fd"),
			"-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=n")
	}
	board := "q35,graphics=off"
	switch firmware {
	case BIOS, UEFI:
	case ARM64:
		return "qemu-system-aarch64", append(args, "-machine", "virt", "-cpu", "cortex-a57", "-device", nic)
	case HTTPBoot:
		args = append(args, "-fw_cfg", "name=opt/org.tianocore/IPv4PXESupport,string=n")
	case SecureBoot, TestKey:
		board += ",smm=on"
		args = append(args, "-global", "driver=cfi.pflash01,property=secure,value=on")
	}
	args = append(args, "-machine", board, "-accel", accelerator())
	args = append(args, vm.config.Args...) // before the NIC, so that one of these can be the first
	args = append(args, "-device", nic)
	return "qemu-system-x86_64", slices.Concat(args, vm.driveArgs(), vm.mediaArgs())
}

// accelerator returns KVM only with the CPU's support: some sandboxes have a /dev/kvm that cannot run firmware.
var accelerator = sync.OnceValue(func() string {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	kvm, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return "tcg"
	}
	defer kvm.Close()
	if !regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpu) {
		return "tcg"
	}
	return "kvm"
})
