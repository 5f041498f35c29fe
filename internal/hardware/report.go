package hardware

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxText = 80
	// maxLinks is more than udev makes for a disk.
	maxLinks = 16
)

// text makes what a machine says safe to keep and to show.
func text(said string) string {
	said = strings.Join(strings.Fields(said), " ")
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(strings.Clone(said[:min(len(said), maxText)]), "?"))
}

func count(said string) int {
	n, _ := strconv.ParseUint(said, 10, 31)
	return int(n)
}

// FromReport reads the facts that hardware.sh prints, each as a name, a space and a value. It skips what it
// cannot read, and keeps one disk more than MaxDisks, to show that there are too many.
func FromReport(source Source, facts []string) *Inventory {
	if len(facts) == 0 {
		return nil
	}
	i := &Inventory{Source: source}
	texts := map[string]*string{
		"maker": &i.Maker, "model": &i.Model, "serial": &i.Serial, "firmware": &i.Firmware, "processor": &i.Processor,
	}
	for _, fact := range facts {
		switch name, value, _ := strings.Cut(fact, " "); {
		case texts[name] != nil:
			*texts[name] = text(value)
		case name == "processors":
			i.Processors = count(value)
		case name == "threads":
			i.Threads = count(value)
		case name == "memory_kib":
			kib, _ := strconv.ParseUint(value, 10, 50)
			i.Memory = int64(kib) << 10
		case name == "nic" && len(i.NICs) < MaxNICs:
			p := pairs(value)
			i.NICs = append(i.NICs, NIC{text(p["NAME"]), text(p["MAC"]), text(p["DRIVER"]), count(p["SPEED"])})
		case name == "disk" && len(i.Disks) <= MaxDisks:
			if disk, isDisk := parseDisk(pairs(value)); isDisk {
				i.Disks = append(i.Disks, disk)
			}
		}
	}
	setPaths(i.Disks)
	slices.SortFunc(i.Disks, func(a, b Disk) int { return cmp.Compare(a.Path, b.Path) })
	return i
}

var (
	pair    = regexp.MustCompile(`([A-Z]+)="([^"]*)"`)
	escaped = regexp.MustCompile(`\\x[0-9a-f]{2}`)
	// pathLike matches what may go back to the machine as a path.
	pathLike = regexp.MustCompile(`^[!-~]{1,200}$`)
)

// pairs reads a line as lsblk --pairs writes one.
func pairs(line string) map[string]string {
	found := map[string]string{}
	for _, match := range pair.FindAllStringSubmatch(line, 32) {
		if found[match[1]] = match[2]; match[1] != "LINKS" { // a link has its escapes in its own name
			found[match[1]] = escaped.ReplaceAllStringFunc(match[2], func(escape string) string {
				value, _ := strconv.ParseUint(escape[2:], 16, 8)
				return string([]byte{byte(value)})
			})
		}
	}
	return found
}

// parseDisk leaves out optical drives and empty card readers. A disk is removable and read-only unless it says not.
func parseDisk(p map[string]string) (Disk, bool) {
	size, _ := strconv.ParseInt(p["SIZE"], 10, 64)
	d := Disk{
		Name: strings.Clone(p["NAME"]), Size: size, Model: text(p["MODEL"]), Serial: text(p["SERIAL"]), WWN: text(p["WWN"]),
		Transport: text(p["TRAN"]), Rotational: p["ROTA"] == "1", Removable: p["RM"] != "0", ReadOnly: p["RO"] != "0",
	}
	if p["USB"] != "0" { // a bridge may show the transport of the disk behind it
		d.Transport = "usb"
	}
	for link := range strings.FieldsSeq(p["LINKS"]) {
		if stablePath.MatchString(link) && pathLike.MatchString(link) && len(d.Links) < maxLinks {
			d.Links = append(d.Links, strings.Clone(link))
		}
	}
	return d, p["TYPE"] == "disk" && size > 0 && pathLike.MatchString(d.Name)
}

// setPaths prefers a link that names the disk to one that names its port. Where two disks claim one
// serial or WWN, udev gives that link to either, so it is not used.
func setPaths(disks []Disk) {
	serials, wwns := map[string]int{}, map[string]int{}
	for _, d := range disks {
		serials[d.Serial]++
		wwns[d.WWN]++
	}
	for i := range disks {
		d := &disks[i]
		var bySerial, byWWN, byPort []string
		for _, link := range d.Links {
			switch name, byID := strings.CutPrefix(link, "/dev/disk/by-id/"); {
			case !byID:
				byPort = append(byPort, link)
			case strings.HasPrefix(name, "wwn-") || strings.HasPrefix(name, "nvme-eui.") || strings.HasPrefix(name, "scsi-3"):
				byWWN = append(byWWN, link)
			default:
				bySerial = append(bySerial, link)
			}
		}
		if d.Serial != "" && serials[d.Serial] > 1 {
			bySerial = nil
		}
		if d.WWN != "" && wwns[d.WWN] > 1 {
			byWWN = nil
		}
		d.Port = shortest(byPort)
		d.Path = cmp.Or(shortest(bySerial), shortest(byWWN), d.Port, "/dev/"+d.Name)
	}
}

func shortest(links []string) string {
	if links == nil {
		return ""
	}
	return slices.MinFunc(links, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
}
