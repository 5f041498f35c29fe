package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/sheet"
)

func inventoryOf(m lifecycle.MachineStatus) *hardware.Inventory {
	return cmp.Or(m.Hardware, new(hardware.Inventory))
}

func (a *app) printHardware(m lifecycle.MachineStatus) {
	h := inventoryOf(m)
	disks := strings.Join(mapped(h.Disks, hardware.Disk.String), "\n")
	if h.Source == hardware.FromLoader {
		disks = "not known until an installer or its agent has run"
	}
	a.fields("maker", h.Maker, "model", h.Model, "bios", h.Firmware, "processors", h.DescribeProcessors(),
		"memory", when(h.Memory > 0, bytesText(h.Memory)), "nics", strings.Join(mapped(h.NICs, hardware.NIC.String), "\n"),
		"disks", disks, "chosen disk", m.Disk)
}

// printSheet gives each machine a name that is its own, for the id of a group that it may not have yet.
func (a *app) printSheet(ctx context.Context, api *client.Client, filter client.MachineFilter) error {
	machines, err := api.Machines(ctx, filter)
	if err != nil {
		return err
	}
	const headings = "name,mac,group,stage,address,maker,model,serial,uuid,firmware," +
		"processor,processors,threads,memory_gib,nics,disks,disk,tpm_ek"
	number := func(n int) string { return when(n > 0, strconv.Itoa(n)) }
	return sheet.WriteCSV(a.Stdout, rowsOf(machines, headings, func(m lifecycle.MachineStatus) []string {
		h := inventoryOf(m)
		return mapped([]string{
			"node-" + strings.ReplaceAll(string(m.MAC), ":", ""), string(m.MAC), m.Group, string(m.Stage), m.Address,
			h.Maker, h.Model, m.Serial, m.UUID, h.Firmware, h.Processor, number(h.Processors), number(h.Threads),
			when(h.Memory > 0, fmt.Sprintf("%.0f", float64(h.Memory)/(1<<30))),
			strings.Join(mapped(h.NICs, hardware.NIC.String), " | "),
			strings.Join(mapped(h.Disks, hardware.Disk.String), " | "), m.Disk, cmp.Or(m.TPM, &lifecycle.TPMStatus{}).Pin,
		}, printable)
	}))
}
