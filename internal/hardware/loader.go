package hardware

import (
	"encoding/binary"
	"encoding/hex"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// LoaderRoute is where LoaderScript sends what it finds.
const LoaderRoute = "/hardware"

// LoaderScript is iPXE that reads SMBIOS and lists the NICs. Every line may fail, so an old iPXE
// tells less and still boots. Text goes in hexadecimal, as iPXE leaves some of a query's syntax unescaped.
const LoaderScript = `set pl-n:int32 0 ||
clear pl-parts ||
:part
isset ${smbios/${pl-n}.4.24.1:hexraw} && set pl-parts ${pl-parts}&cpu=` +
	`${smbios/${pl-n}.4.24.1:hexraw}${smbios/${pl-n}.4.37.1:hexraw} ||
isset ${smbios/${pl-n}.17.12.2:hexraw} && set pl-parts ${pl-parts}&dimm=` +
	`${smbios/${pl-n}.17.12.2:hexraw}${smbios/${pl-n}.17.28.4:hexraw} ||
isset ${net${pl-n}/mac} && set pl-parts ${pl-parts}&nic=${net${pl-n}/mac:hexraw}.${net${pl-n}/chip:hexraw} ||
inc pl-n || goto tell
iseq ${pl-n} 64 || goto part
:tell
imgexec --autofree hardware?mac=${netX/mac:hexhyp}&maker=${manufacturer:hexraw}&model=${product:hexraw}` +
	`&serial=${serial:hexraw}&firmware=${smbios/0.0.5.0:hexraw}&processor=${smbios/0.4.16.0:hexraw}${pl-parts} ||
`

// maxLoaderNICs is lower than MaxNICs, because anyone can send what a loader does.
const maxLoaderNICs = 16

// FromQuery reads what LoaderScript sends.
func FromQuery(query url.Values) *Inventory {
	raw := func(digits string) []byte {
		data, _ := hex.DecodeString(digits) // what comes before a fault is kept
		return data
	}
	field := func(name string) string { return text(strings.TrimRight(string(raw(query.Get(name))), "\x00")) }
	i := &Inventory{Source: FromLoader, Maker: field("maker"), Model: field("model"), Serial: field("serial"),
		Firmware: field("firmware"), Processor: field("processor")}
	for _, cpu := range query["cpu"] {
		const populated = 0x40
		if data := append(raw(cpu), 0, 0); data[0]&populated != 0 {
			i.Processors++
			i.Threads += int(data[1])
		}
	}
	for _, dimm := range query["dimm"] {
		i.Memory += dimmSize(append(raw(dimm), make([]byte, 6)...))
	}
	for n, nic := range query["nic"][:min(len(query["nic"]), maxLoaderNICs)] {
		mac, chip, _ := strings.Cut(nic, ".")
		i.NICs = append(i.NICs, NIC{Name: "net" + strconv.Itoa(n), MAC: text(net.HardwareAddr(raw(mac)).String()),
			Driver: text(string(raw(chip)))})
	}
	return i
}

// dimmSize reads the fields Size and Extended Size of an SMBIOS Memory Device.
func dimmSize(fields []byte) int64 {
	const unknown, extended, inKiB = 0xffff, 0x7fff, 0x8000
	switch size := int64(binary.LittleEndian.Uint16(fields)); {
	case size == unknown:
		return 0
	case size == extended:
		return int64(binary.LittleEndian.Uint32(fields[2:])&0x7fffffff) << 20
	case size&inKiB != 0:
		return size &^ inKiB << 10
	default:
		return size << 20
	}
}
