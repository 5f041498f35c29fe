//go:build linux

package ignition

import (
	"encoding/binary"
	"encoding/hex"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	espType      = "28732ac11ff8d211ba4b00a0c93ec93b"
	biosBootType = "4861682149646f6e744e656564454649"
	linuxType    = "af3dc60f838472478e793d69d8477de4"
)

// mbrDisk has its one partition in the last slot.
func mbrDisk(status, kind byte) []byte {
	disk := make([]byte, 64<<10)
	disk[494], disk[498], disk[510], disk[511] = status, kind, 0x55, 0xaa
	return disk
}

// gptDisk has a data partition first, and the given one last of 128.
func gptDisk(sector int, kind string, attributes uint64) []byte {
	disk := mbrDisk(0, 0xee)
	header, table := disk[sector:], disk[2*sector:]
	copy(header, "EFI PART")
	binary.LittleEndian.PutUint64(header[72:], 2)
	binary.LittleEndian.PutUint32(header[80:], 128)
	binary.LittleEndian.PutUint32(header[84:], 128)
	for slot, kind := range map[int]string{0: linuxType, 127: kind} {
		guid, _ := hex.DecodeString(kind)
		copy(table[128*slot:], guid)
	}
	binary.LittleEndian.PutUint64(table[127*128+48:], attributes)
	return disk
}

// attach adds a disk to the node's stand-ins for /sys and /dev.
func (n *scriptNode) attach(name, bus, removable string, contents []byte) {
	folder := "sys/devices/" + bus + "/" + name
	n.write(folder+"/device/uevent", "")
	n.write(folder+"/removable", removable+"\n")
	n.write(folder+"/size", "2048\n")
	n.write("dev/"+name, string(contents))
	n.check(os.MkdirAll(n.path("sys/block"), 0o700))
	n.check(os.Symlink(n.path(folder), n.path("sys/block/"+name)))
}

func (n *scriptNode) systems() string {
	n.write("disks.sh", string(embedded("bin/disks.sh")))
	cmd := exec.Command("bash", "-uc", `source disks.sh && survey sys dev && printf %s "$found"`)
	cmd.Dir = n.dir
	out, err := cmd.Output()
	n.check(err)
	return string(out)
}

func TestTheGuardFindsASystem(t *testing.T) {
	for name, c := range map[string]struct {
		disk []byte
		want string
	}{
		"blank":                    {make([]byte, 64<<10), ""},
		"an MBR with data":         {mbrDisk(0, 0x83), ""},
		"a GPT with data":          {gptDisk(512, linuxType, 0), ""},
		"an active MBR partition":  {mbrDisk(0x80, 0x83), "an active partition"},
		"an ESP in an MBR":         {mbrDisk(0, 0xef), "an EFI system partition"},
		"an ESP":                   {gptDisk(512, espType, 0), "an EFI system partition"},
		"an ESP on 4K sectors":     {gptDisk(4096, espType, 0), "an EFI system partition"},
		"a BIOS boot partition":    {gptDisk(512, biosBootType, 0), "a BIOS boot partition"},
		"a bootable GPT partition": {gptDisk(512, linuxType, 4), "an active partition"},
		"a disk that fails":        {nil, "a partition table that cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newScriptNode(t)
			n.attach("sda", "ata1", "0", c.disk)
			if got := strings.TrimSuffix(n.systems(), " on dev/sda"); got != c.want {
				t.Errorf("it finds %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheGuardLooksAtEveryFixedDisk(t *testing.T) {
	n, system := newScriptNode(t), gptDisk(512, espType, 0)
	n.attach("nvme0n1", "pci0", "0", make([]byte, 64<<10))
	n.attach("sda", "usb1", "1", system) // a stick
	n.attach("sdb", "ata2", "1", system) // a bay for hot swapping
	n.attach("sdc", "usb2", "0", system)
	n.attach("sr0", "ata3", "1", system)
	if got, want := n.systems(), "an EFI system partition on dev/sdb, an EFI system partition on dev/sdc"; got != want {
		t.Errorf("it finds %q, want %q", got, want)
	}
}

func TestTheGuardPassesOverBootMediaOnly(t *testing.T) {
	image := make([]byte, 64<<10)
	copy(image[446:], "\x80\xfe\xff\xff\xef\xfe\xff\xff\x60\x00\x00\x00\x80\x16\x00\x00")
	copy(image[510:], "\x55\xaa")
	another := slices.Clone(image)
	copy(image[32808:], "PILOTLIGHT")
	installedOver, extended := slices.Clone(image), slices.Clone(image)
	copy(installedOver, gptDisk(512, espType, 0)[:17408])
	extended[466] = 0x83
	n := newScriptNode(t)
	for name, disk := range map[string][]byte{"sda": image, "sdb": another, "sdc": installedOver, "sdd": extended} {
		n.attach(name, "usb1", "0", disk)
	}
	if got := strings.ReplaceAll(n.systems(), "an EFI system partition on dev/", ""); got != "sdb, sdc, sdd" {
		t.Errorf("it finds a system on %q", got)
	}
}
