package hardware

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// fact is a line of hardware.sh's. Its pairs replace the defaults.
func fact(name string, size int64, pairs string) string {
	return fmt.Sprintf(`disk NAME=%q TYPE="disk" SIZE="%d" ROTA="0" RM="0" RO="0" USB="0" SERIAL="S-%[1]s" `+
		`LINKS=" /dev/disk/by-path/port-%[1]s /dev/disk/by-id/id-%[1]s" %[3]s`, name, size, pairs)
}

func disksOf(facts ...string) []Disk { return FromReport(FromInstaller, facts).Disks }

// The sizes are those of disks whose labels say 480GB, 960GB and 4TB.
var server = []string{
	fact("sda", 480_103_981_056, `TRAN="sata" MODEL="DELLBOSS\x20VD" WWN="0x5002538e40a1b2c3"`),
	fact("sdb", 4_000_787_030_016, `TRAN="sas" ROTA="1" MODEL="ST4000NM"`),
	fact("nvme0n1", 960_197_124_096, `TRAN="nvme" MODEL="SAMSUNG_MZ1L2960"`),
	fact("nvme1n1", 960_197_124_096, `TRAN="nvme" MODEL="SAMSUNG_MZ1L2960"`),
	fact("sdc", 32e9, `TRAN="usb"`),
	fact("sdd", 64e9, `TRAN="sata" USB="1"`),
	fact("sde", 16e9, `RM="1"`),
	fact("sdf", 8e12, `RO="1"`),
	fact("sr0", 1e9, `TYPE="rom"`),
	fact("sdg", 0, ""),
}

func TestASelectorChoosesOneDiskOrNone(t *testing.T) {
	for _, c := range []struct {
		Selector
		want string
	}{
		{Selector{}, "it has 4 disks that could be installed to"},
		{Selector{Pick: Smallest}, "sda"},
		{Selector{Pick: Largest}, "sdb"},
		{Selector{Rotational: new(true)}, "sdb"},
		{Selector{Rotational: new(false), Pick: Largest}, "nvme0n1"},
		{Selector{Transport: "SATA"}, "sda"},
		{Selector{Transport: "nvme"}, "2 of its disks match {transport: nvme}"},
		{Selector{MaxSize: "480GB"}, "sda"},
		{Selector{MinSize: "480 gb", MaxSize: "0.9TB"}, "sda"},
		{Selector{MinSize: "448GiB", Pick: Smallest}, "nvme0n1"},
		{Selector{MinSize: "4TB"}, "sdb"},
		{Selector{MaxSize: "479GB"}, "none of its disks matches {max_size: 479GB}"},
		{Selector{Model: "dellboss_vd"}, "sda"},
		{Selector{Model: "Samsung *", Serial: "s-nvme1n1"}, "nvme1n1"},
		{Selector{Model: "DELL"}, "none of"},
		{Selector{Model: "ST....NM"}, "none of"},
		{Selector{WWN: "50:02:53:8E:40:A1:B2:C3"}, "sda"},
		{Selector{Path: "/dev/disk/by-path/port-sdb"}, "sdb"},
		{Selector{Serial: "S-sdc"}, "none of"},
		{Selector{Serial: "S-sdd"}, "none of"},
		{Selector{Serial: "S-sde"}, "none of"},
		{Selector{Path: "/dev/disk/by-id/id-sdf"}, "none of"},
		{Selector{Serial: "S-sr0"}, "none of"},
	} {
		c.Check(func(field, message string) { t.Errorf("%s: %s %s", c.Selector, field, message) })
		disk, _, err := c.Choose(disksOf(server...), Target{})
		if disk.Name != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s chooses %q, %v; want %s", c.Selector, disk.Name, err, c.want)
		}
		if _, _, err := c.Choose(disksOf(c.Example()), Target{}); err != nil {
			t.Errorf("%s does not match its own example: %v", c.Selector, err)
		}
	}
}

func TestASelectorThatCouldMisleadIsRefused(t *testing.T) {
	for want, s := range map[string]Selector{
		"path may be another disk": {Path: "/dev/sda"}, "min_size is not a size": {MinSize: "480G"},
		"max_size is not a size": {MaxSize: "480"}, "max_size less than": {MinSize: "1TB", MaxSize: "999GB"},
		"transport never": {Transport: "USB"}, "pick smallest or largest": {Pick: "first"},
	} {
		var got string
		s.Check(func(field, message string) { got += field + " " + message })
		if field, words, _ := strings.Cut(want, " "); !strings.HasPrefix(got, field) || !strings.Contains(got, words) {
			t.Errorf("%s: %q, want %s", s, got, want)
		}
	}
}

func TestTheKernelsOrderAndNamesHaveNoEffect(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		facts := slices.Clone(server)
		random.Shuffle(len(facts), func(i, j int) { facts[i], facts[j] = facts[j], facts[i] })
		for i := range facts {
			facts[i] += fmt.Sprintf(` NAME="disk%d"`, i)
		}
		disk, _, err := Selector{Transport: "nvme", Pick: Smallest}.Choose(disksOf(facts...), Target{})
		if disk.Path != "/dev/disk/by-id/id-nvme0n1" {
			t.Fatal(disk, err)
		}
	}
}

func TestAPickNeverMovesToADiskThatItSpared(t *testing.T) {
	system, data, spare, tiny := fact("sys", 480e9, ""), fact("data", 4e12, ""), fact("spare", 480e9, ""), fact("a", 1e11, "")
	pick, target := Selector{Pick: Smallest}, Target{}
	expect := func(want string, facts ...string) {
		t.Helper()
		disk, next, err := pick.Choose(disksOf(facts...), target)
		if disk.Name != want || (err != nil) != (want == "") {
			t.Fatalf("it chooses %q, want %q: %v", disk.Name, want, err)
		}
		target = next
		target.Written = true
	}
	expect("sys", system, data)
	expect("", data)                  // its disk has died
	expect("sys", system, data, tiny) // the old system would be left to boot
	expect("spare", spare, data)      // its disk was replaced
	expect("", data, tiny)
	pick = Selector{Serial: "S-data"}
	expect("data", data, tiny)
}

func TestAPathIsOneThatOnlyItsDiskHas(t *testing.T) {
	const both = `SERIAL="same" WWN="0x1" LINKS="/dev/disk/by-id/ata-same /dev/disk/by-id/wwn-0x1 /dev/disk/by-path/port-%d"`
	var paths []string
	for _, d := range disksOf(fact("sda", 1e9, fmt.Sprintf(both, 1)), fact("sdb", 1e9, fmt.Sprintf(both, 2)),
		fact("vda", 1e9, `LINKS=""`), fact("sdc", 1e9, `LINKS="/dev/disk/by-id/wwn-2 /dev/disk/by-id/ata-model_serial /etc/a"`)) {
		paths = append(paths, d.Path)
	}
	if got := strings.Join(paths, " "); got != "/dev/disk/by-id/ata-model_serial /dev/disk/by-path/port-1 /dev/disk/by-path/port-2 /dev/vda" {
		t.Error(got)
	}
}

func TestLimitOfDisks(t *testing.T) {
	var facts []string
	for n := range MaxDisks + 50 {
		facts = append(facts, fact(fmt.Sprint("sd", n), 1e9, ""))
	}
	if _, _, err := (Selector{Serial: "S-sd1"}).Choose(disksOf(facts[:MaxDisks]...), Target{}); err != nil {
		t.Error(err)
	}
	if _, _, err := (Selector{Serial: "S-sd1"}).Choose(disksOf(facts...), Target{}); err == nil {
		t.Error("a disk was chosen from a list that was cut short")
	}
}

func TestALoadersInventory(t *testing.T) {
	query, _ := url.ParseQuery(fmt.Sprintf("maker=%x&model=%x&cpu=4138&cpu=4138&cpu=0000&dimm=0040&dimm=0000&dimm=ff7f00000100"+
		"&dimm=ffff&nic=525400a19c21.%x", "HPE  \x00", "DL360\x1b[2J Gen10+", "i350"))
	loader := FromQuery(query)
	want := &Inventory{Source: FromLoader, Maker: "HPE", Model: "DL360?[2J Gen10+", Processors: 2, Threads: 112, Memory: 80 << 30,
		NICs: []NIC{{Name: "net0", MAC: "52:54:00:a1:9c:21", Driver: "i350"}}}
	if !reflect.DeepEqual(loader, want) {
		t.Errorf("%+v", loader)
	}
	if kept := loader.Update(FromReport(FromAgent, server)).Update(loader); kept.Source != FromAgent || len(kept.Disks) != 8 {
		t.Errorf("a loader's has replaced a system's: %+v", kept)
	}
}

func FuzzInventory(f *testing.F) {
	f.Add(strings.Join(server, "\n") + "\nmaker a\nmemory_kib 1\nnic NAME=\"a\"")
	f.Add("maker=41&cpu=41&dimm=ff7f&nic=00.41")
	f.Fuzz(func(t *testing.T, said string) {
		query, _ := url.ParseQuery(said)
		for _, i := range []*Inventory{FromQuery(query), FromReport(FromAgent, strings.Split(said, "\n"))} {
			disk, _, _ := Selector{Pick: Largest}.Choose(i.Disks, Target{})
			if disk.Barred() != "" || strings.ContainsAny(fmt.Sprint(i.Name(), i.Serial, i.NICs, i.Disks), "\n\t\x1b") {
				t.Fatalf("%+v", i)
			}
		}
	})
}
