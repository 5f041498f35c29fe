//go:build linux

package lab

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
)

// Bus is how a Drive is attached. Each drive has a controller of its own.
type Bus int

// A guest sees a USB drive only after Lab.UseUSB.
const (
	SCSI Bus = iota
	SATA
	NVMe
	USB
)

// Drive is a disk of a VM's. One on SCSI has no serial.
type Drive struct {
	Bus    Bus
	Serial string
	MB     int64
}

// Disk returns the name of a VM's nth disk, from 1, if that is on SCSI.
func Disk(n int) string { return fmt.Sprint("/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_disk", n) }

func (c VMConfig) blankDrives() []Drive {
	blank := Drive{MB: 672}
	if c.Large {
		blank.MB = 17_000
	}
	return append(slices.Repeat([]Drive{blank}, c.Blank), c.Drives...)
}

func (vm *VM) driveArgs() (args []string) {
	drives := vm.config.blankDrives()
	if len(drives) == 0 && !vm.config.Diskless {
		drives = []Drive{{}} // which has the guest
	}
	for i, drive := range drives {
		n := i + 1
		var controller, disk string
		switch drive.Bus {
		case SCSI: // Debian 12's OVMF sees only a controller's first disk
			controller, disk = "virtio-scsi-pci", fmt.Sprintf("scsi-hd,bus=host%d.0,device_id=disk%[1]d", n)
		case SATA:
			controller, disk = "ahci", fmt.Sprintf("ide-hd,bus=host%d.0,serial=%s", n, drive.Serial)
		case NVMe:
			disk = "nvme,serial=" + drive.Serial
		case USB: // as many do, it does not say that it is removable
			controller, disk = "qemu-xhci", fmt.Sprintf("usb-storage,bus=host%d.0,serial=%s", n, drive.Serial)
		}
		if controller != "" {
			args = append(args, "-device", fmt.Sprint(controller, ",id=host", n))
		}
		// What QEMU has written outlives QEMU, so the host need not sync it.
		args = append(args,
			"-drive", fmt.Sprintf("if=none,id=disk%d,format=raw,cache=unsafe,discard=unmap,file=%s", n, vm.diskFile(n)),
			"-device", fmt.Sprint(disk, ",drive=disk", n, vm.bootIndex(n+1)))
	}
	return args
}

const onceFromNetwork, onceFromCD = "network", "cd"

// CD returns the file of the image that its BMC last fetched.
func (vm *VM) CD() string { return vm.file("cd.iso") }

// CDArgs returns QEMU's arguments for a CD that comes first in the boot order.
func CDArgs(image string) []string {
	return []string{"-drive", "if=none,id=cd,media=cdrom,format=raw,file=" + image, "-device", "ide-cd,drive=cd,bootindex=0"}
}

func (vm *VM) mediaArgs() []string {
	switch {
	case vm.once == onceFromCD:
		return CDArgs(vm.CD())
	case vm.config.Stick != "":
		return []string{"-drive", "if=none,id=stick,format=raw,snapshot=on,file=" + vm.config.Stick,
			"-device", "qemu-xhci,id=front", "-device", "usb-storage,bus=front.0,drive=stick,bootindex=0"}
	}
	return nil
}

// FillDisk writes data over both ends of the VM's nth disk, where installers write and wipe. It is no system.
func (vm *VM) FillDisk(n int) {
	vm.t.Helper()
	disk, err := os.OpenFile(vm.diskFile(n), os.O_WRONLY, 0)
	vm.lab.check(err)
	defer disk.Close()
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data) // which never fails
	size, err := disk.Seek(0, io.SeekEnd)
	vm.lab.check(err)
	for _, at := range []int64{0, size - int64(len(data))} {
		_, err = disk.WriteAt(data, at)
		vm.lab.check(err)
	}
}

func (vm *VM) diskFile(n int) string { return vm.file(fmt.Sprintf("disk%d.img", n)) }

// DiskDigest returns the SHA-256 of every byte of the VM's nth disk.
func (vm *VM) DiskDigest(n int) string {
	vm.t.Helper()
	disk, err := os.Open(vm.diskFile(n))
	vm.lab.check(err)
	defer disk.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, disk)
	vm.lab.check(err)
	return fmt.Sprintf("%x", sum.Sum(nil))
}
