// Package hardware has what a machine is made of, and chooses the disk that an install overwrites.
package hardware

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// These bound an inventory. A machine with more disks is not installed.
const (
	MaxDisks = 256
	MaxNICs  = 64
)

// Source is the program that took an inventory.
type Source string

// A loader knows no disks.
const (
	FromLoader    Source = "loader"
	FromInstaller Source = "installer"
	FromAgent     Source = "agent"
)

// Inventory is what a machine says that it is made of. It never changes once made.
type Inventory struct {
	Source Source `json:"source" enum:"loader,installer,agent" doc:"What took it. A loader knows no disks."`
	Maker  string `json:"maker,omitempty"`
	Model  string `json:"model,omitempty"`
	Serial string `json:"serial,omitempty"`
	// Firmware is the version of its BIOS or UEFI.
	Firmware string `json:"firmware,omitempty"`
	// Processor is the name of the first of its Processors. Threads counts those of them all.
	Processor  string `json:"processor,omitempty"`
	Processors int    `json:"processors,omitempty"`
	Threads    int    `json:"threads,omitempty"`
	Memory     int64  `json:"memory,omitempty" doc:"In bytes. A system counts a little less than a loader."`
	NICs       []NIC  `json:"nics,omitempty"`
	Disks      []Disk `json:"disks,omitempty"`
}

// NIC is a network interface that is a device of the machine's.
type NIC struct {
	Name   string `json:"name"`
	MAC    string `json:"mac"`
	Driver string `json:"driver,omitempty"`
	Speed  int    `json:"speed,omitempty" doc:"In megabits a second, if it has a link."`
}

func (n NIC) String() string {
	speed := ""
	if n.Speed > 0 {
		speed = fmt.Sprintf("%d Mb/s", n.Speed)
	}
	return join(", ", n.MAC, n.Name, n.Driver, speed)
}

// Disk is a whole disk.
type Disk struct {
	Name string `json:"name" doc:"The kernel's name for it, which may be another at the next boot."`
	Path string `json:"path" doc:"A path that leads to it at every boot, if it has one."`
	Port string `json:"port,omitempty" doc:"Its path below /dev/disk/by-path, which says where it is plugged in."`
	Size int64  `json:"size" doc:"In bytes."`

	Model      string `json:"model,omitempty"`
	Serial     string `json:"serial,omitempty"`
	WWN        string `json:"wwn,omitempty"`
	Transport  string `json:"transport,omitempty" doc:"Such as sata, sas, nvme or usb."`
	Rotational bool   `json:"rotational,omitempty"`
	Removable  bool   `json:"removable,omitempty"`
	ReadOnly   bool   `json:"read_only,omitempty"`

	// Links are all its paths below /dev/disk. They are not stored.
	Links []string `json:"-"`
}

// Barred says why the disk is never installed to, or returns "".
func (d Disk) Barred() string {
	switch {
	case d.Transport == "usb":
		return "USB"
	case d.ReadOnly:
		return "read-only"
	case d.Removable:
		return "removable"
	}
	return ""
}

func (d Disk) String() string {
	facts := []string{Size(d.Size).rounded(), d.Transport, "solid-state"}
	if d.Rotational {
		facts[2] = "rotational"
	}
	for _, fact := range [][2]string{{"model", d.Model}, {"serial", d.Serial}, {"wwn", d.WWN}, {"port", d.Port}} {
		if fact[1] != "" && fact[1] != d.Path {
			facts = append(facts, fact[0]+" "+fact[1])
		}
	}
	if barred := d.Barred(); barred != "" {
		facts = append(facts, "never matches, as it is "+barred)
	}
	return d.Path + ": " + join(", ", facts...)
}

// Name returns the maker and the model.
func (i *Inventory) Name() string { return join(" ", i.Maker, i.Model) }

// DescribeProcessors returns a phrase such as "2 x Xeon Gold 6330, 112 threads", or "".
func (i *Inventory) DescribeProcessors() string {
	text := i.Processor
	if i.Processors > 1 {
		text = fmt.Sprintf("%d x %s", i.Processors, cmp.Or(text, "processor"))
	}
	if i.Threads > 1 {
		text = join(", ", text, fmt.Sprintf("%d threads", i.Threads))
	}
	return text
}

// Update returns the inventory to keep once a newer one has come. The receiver may be nil. A loader's
// does not replace a system's, which has the disks too.
func (i *Inventory) Update(newer *Inventory) *Inventory {
	if newer == nil || i != nil && newer.Source == FromLoader && i.Source != FromLoader {
		return i
	}
	kept := *newer
	kept.Disks = slices.Clone(kept.Disks)
	for n := range kept.Disks {
		kept.Disks[n].Links = nil
	}
	return &kept
}

func join(separator string, parts ...string) string {
	var filled []string
	for _, part := range parts {
		if part != "" {
			filled = append(filled, part)
		}
	}
	return strings.Join(filled, separator)
}
