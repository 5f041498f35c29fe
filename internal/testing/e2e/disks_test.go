//go:build linux && e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// The stick is the smallest, so that a pick would take it if it could.
var (
	sataDisk  = lab.Drive{Bus: lab.SATA, Serial: "SATA1", MB: 900}
	smallNVMe = lab.Drive{Bus: lab.NVMe, Serial: "NVME1", MB: 700}
	largeNVMe = lab.Drive{Bus: lab.NVMe, Serial: "NVME2", MB: 800}
	stick     = lab.Drive{Bus: lab.USB, Serial: "STICK1", MB: 680}
)

// drivenVM is a VM whose drives all have data, except the one that is to be installed to.
type drivenVM struct {
	*site
	vm      *lab.VM
	drives  []lab.Drive
	target  lab.Drive
	digests []string
}

func bootWithDrives(s *site, config lab.VMConfig, target lab.Drive, selector string) *drivenVM {
	s.selectDisk(selector)
	s.server.Start()
	s.StartDHCP()
	config.Args = []string{"-smbios", "type=1,manufacturer=Example Inc.,product=C100 Gen2+,serial=EX 4101"}
	d := &drivenVM{site: s, vm: s.NewVM(config), drives: config.Drives, target: target}
	for i, drive := range d.drives {
		if drive != target {
			d.vm.FillDisk(i + 1)
		}
		d.digests = append(d.digests, d.vm.DiskDigest(i+1))
	}
	d.vm.PowerOn()
	return d
}

// expectUnchanged fails if a byte of any drive but those that are named has changed.
func (d *drivenVM) expectUnchanged(except ...lab.Drive) {
	d.t.Helper()
	for i, drive := range d.drives {
		if changed := d.vm.DiskDigest(i+1) != d.digests[i]; changed != slices.Contains(except, drive) {
			d.t.Fatalf("has %+v changed? %v", drive, changed)
		}
	}
}

// expectHeld waits for a problem that lists every drive.
func (d *drivenVM) expectHeld(why string) {
	d.t.Helper()
	words := []string{why}
	for _, drive := range d.drives {
		words = append(words, "serial "+drive.Serial)
	}
	d.t.Log(d.awaitProblem(d.vm.MAC, words...).Problem)
	d.expectUnchanged()
}

func (d *drivenVM) expectInstalled() {
	d.t.Helper()
	d.await(lifecycle.Installed, d.vm.MAC)
	d.await(lifecycle.Ready, d.vm.MAC)
	d.expect(d.vm.Machine, "lsblk -dno serial /dev/$(lsblk -no pkname $(findmnt -no source /)) | xargs", d.target.Serial)
	d.expectUnchanged(d.target)
	m := d.machine(d.vm.MAC)
	if h := m.Hardware; !strings.HasSuffix(m.Disk, d.target.Serial) || m.Problem != "" ||
		h.Source != hardware.FromAgent || len(h.Disks) != len(d.drives) {
		d.t.Errorf("it is %+v, with %+v", m, h)
	}
	d.t.Log(d.server.MustCLI("machines", d.vm.MAC))
}

// expectInventory checks what both a loader and a system can tell.
func (d *drivenVM) expectInventory(source hardware.Source) {
	d.t.Helper()
	h := d.awaitStatus(d.vm.MAC, "to have an inventory from its "+string(source), func(m lifecycle.MachineStatus) bool {
		return m.Hardware != nil && m.Hardware.Source == source
	}).Hardware
	if h.Name() != "Example Inc. C100 Gen2+" || h.Serial != "EX 4101" || h.Firmware == "" || h.Processors != 1 ||
		h.Memory < 900<<20 || h.Memory > 1<<30 || len(h.NICs) == 0 || h.NICs[0].MAC != d.vm.MAC {
		d.t.Fatalf("its inventory is %+v", h)
	}
}

// TestSystemInstallsToTheSelectedDisk adds a USB stick, and the other orders.
func testDiskSelectors(t *testing.T) {
	s := installSite(t, flatcar)
	s.edit("groups/node1.yaml", `21"}`, `21", maker: Example Inc., model: C100 Gen2+}`)
	config := lab.VMConfig{MAC: flatcar.mac, Drives: []lab.Drive{sataDisk, largeNVMe, smallNVMe}}
	d := bootWithDrives(s, config, smallNVMe, "{transport: nvme}")
	d.expectInventory(hardware.FromLoader)
	d.expectHeld("2 of its disks match {transport: nvme}")
	d.expectInventory(hardware.FromInstaller)
	s.selectDisk("{min_size: 2TB}")
	d.expectHeld("none of its disks matches {min_size: 2TB}")
	s.selectDisk("{transport: nvme, pick: smallest}")
	d.expectInstalled()
	d.expectInventory(hardware.FromAgent)
	s.expectBoots(d.vm, 1, 1)
	s.expectGuarded(d.vm, 3)
}
