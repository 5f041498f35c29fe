package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"

	"github.com/pilotlight-boot/pilotlight/internal/hardware"
)

type inventory struct {
	Source     string `tfsdk:"source"`
	Maker      string `tfsdk:"maker"`
	Model      string `tfsdk:"model"`
	Serial     string `tfsdk:"serial"`
	Firmware   string `tfsdk:"firmware"`
	Processor  string `tfsdk:"processor"`
	Processors int    `tfsdk:"processors"`
	Threads    int    `tfsdk:"threads"`
	Memory     int64  `tfsdk:"memory"`
	NICs       []nic  `tfsdk:"nics"`
	Disks      []disk `tfsdk:"disks"`
}

type nic struct {
	Name   string `tfsdk:"name"`
	MAC    string `tfsdk:"mac"`
	Driver string `tfsdk:"driver"`
	Speed  int    `tfsdk:"speed"`
}

type disk struct {
	Name       string   `tfsdk:"name"`
	Path       string   `tfsdk:"path"`
	Port       string   `tfsdk:"port"`
	Size       int64    `tfsdk:"size"`
	Model      string   `tfsdk:"model"`
	Serial     string   `tfsdk:"serial"`
	WWN        string   `tfsdk:"wwn"`
	Transport  string   `tfsdk:"transport"`
	Rotational bool     `tfsdk:"rotational"`
	Removable  bool     `tfsdk:"removable"`
	ReadOnly   bool     `tfsdk:"read_only"`
	Links      []string `tfsdk:"-"`
}

// inventoryOf has empty lists rather than null ones, which a for expression would refuse.
func inventoryOf(h *hardware.Inventory) *inventory {
	if h == nil {
		return nil
	}
	i := &inventory{Source: string(h.Source), Maker: h.Maker, Model: h.Model, Serial: h.Serial, Firmware: h.Firmware,
		Processor: h.Processor, Processors: h.Processors, Threads: h.Threads, Memory: h.Memory,
		NICs: []nic{}, Disks: []disk{}}
	for _, n := range h.NICs {
		i.NICs = append(i.NICs, nic(n))
	}
	for _, d := range h.Disks {
		i.Disks = append(i.Disks, disk(d))
	}
	return i
}

func inventoryAttribute() schema.Attribute {
	type attributes = map[string]schema.Attribute
	number := func(text string) schema.Attribute { return schema.Int64Attribute{Computed: true, Description: text} }
	whether := func(text string) schema.Attribute { return schema.BoolAttribute{Computed: true, Description: text} }
	list := func(text string, of attributes) schema.Attribute {
		return schema.ListNestedAttribute{Computed: true, Description: text,
			NestedObject: schema.NestedAttributeObject{Attributes: of}}
	}
	return schema.SingleNestedAttribute{Computed: true, Description: "What it says that it is made of, once it has booted.",
		Attributes: attributes{
			"source":     computedText("What took the inventory: `loader`, `installer` or `agent`. A loader knows no disks."),
			"maker":      computedText("Its manufacturer."),
			"model":      computedText("Its product name."),
			"serial":     computedText("Its serial number."),
			"firmware":   computedText("The version of its BIOS or UEFI."),
			"processor":  computedText("The name of its first processor."),
			"processors": number("How many processors it has."),
			"threads":    number("The threads of them all."),
			"memory":     number("In bytes."),
			"nics": list("Its network interfaces.", attributes{
				"name":   computedText("The system's or the loader's name for it."),
				"mac":    computedText("Its MAC address."),
				"driver": computedText("Its driver."),
				"speed":  number("In megabits a second, or 0 without a link."),
			}),
			"disks": list("Its disks.", attributes{
				"name":       computedText("The kernel's name for it, which may be another at the next boot."),
				"path":       computedText("A path that leads to it at every boot, if it has one."),
				"port":       computedText("Its path below `/dev/disk/by-path`."),
				"size":       number("In bytes."),
				"model":      computedText("Its model."),
				"serial":     computedText("Its serial number."),
				"wwn":        computedText("Its World Wide Name."),
				"transport":  computedText("Such as `sata`, `sas`, `nvme` or `usb`."),
				"rotational": whether("Whether it spins."),
				"removable":  whether("Whether it is removable."),
				"read_only":  whether("Whether it is read-only."),
			}),
		}}
}
