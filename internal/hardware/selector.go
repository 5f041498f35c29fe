package hardware

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Pick chooses among the disks that match.
type Pick string

// The picks.
const (
	Smallest Pick = "smallest"
	Largest  Pick = "largest"
)

// Selector describes the disk to install to. A disk must have all that is set, so the zero Selector
// matches every disk that is not Barred.
type Selector struct {
	MinSize    string `json:"min_size,omitempty"`
	MaxSize    string `json:"max_size,omitempty"`
	Rotational *bool  `json:"rotational,omitempty"`
	Transport  string `json:"transport,omitempty"`
	Model      string `json:"model,omitempty"`
	Serial     string `json:"serial,omitempty"`
	WWN        string `json:"wwn,omitempty"`
	Path       string `json:"path,omitempty"`
	Pick       Pick   `json:"pick,omitempty"`
}

var stablePath = regexp.MustCompile(`^/dev/disk/by-(id|path)/[^/\s]+$`)

// Check calls fault for each field that is invalid.
func (s Selector) Check(fault func(field, message string)) {
	size := func(field, text string) Size {
		size, err := parseSize(text)
		if err != nil && text != "" {
			fault(field, err.Error())
		}
		return size
	}
	if least, most := size("min_size", s.MinSize), size("max_size", s.MaxSize); most > 0 && least > most {
		fault("max_size", "is less than min_size, so no disk could match; correct one")
	}
	if s.Path != "" && !stablePath.MatchString(s.Path) {
		fault("path", fmt.Sprintf("%.100q may be another disk at each boot; give a path below /dev/disk/by-id or "+
			"/dev/disk/by-path, which pilotlight machines MAC lists, or leave it out if there is only one disk", s.Path))
	}
	if plain(s.Transport) == "usb" {
		fault("transport", "is usb, and a USB disk is never installed to; write another, such as sata, sas or nvme")
	}
	if s.Pick != "" && s.Pick != Smallest && s.Pick != Largest {
		fault("pick", fmt.Sprintf("%q is not a choice; write smallest or largest", s.Pick))
	}
}

// String returns the selector as it would be written in YAML.
func (s Selector) String() string {
	rotational := ""
	if s.Rotational != nil {
		rotational = fmt.Sprint(*s.Rotational)
	}
	var set []string
	for _, field := range [][2]string{
		{"min_size", s.MinSize}, {"max_size", s.MaxSize}, {"rotational", rotational}, {"transport", s.Transport},
		{"model", s.Model}, {"serial", s.Serial}, {"wwn", s.WWN}, {"path", s.Path}, {"pick", string(s.Pick)},
	} {
		if field[1] != "" {
			set = append(set, field[0]+": "+field[1])
		}
	}
	return "{" + strings.Join(set, ", ") + "}"
}

// Match returns the disks that the selector describes, with the one that Pick prefers first. Equals
// are in order of their paths, so the order in which the kernel found them has no effect.
func (s Selector) Match(disks []Disk) []Disk {
	matched := slices.DeleteFunc(slices.Clone(disks), func(d Disk) bool { return !s.matches(d) })
	slices.SortFunc(matched, func(a, b Disk) int {
		bySize := cmp.Compare(a.Size, b.Size)
		if s.Pick == Largest {
			bySize = -bySize
		}
		return cmp.Or(bySize, cmp.Compare(a.Path, b.Path))
	})
	return matched
}

func (s Selector) matches(d Disk) bool {
	least, _ := parseSize(s.MinSize) // Check has refused any other
	most, _ := parseSize(s.MaxSize)
	// A disk is a little larger than its label, which is what people write as a limit.
	labelled, _ := parseSize(Size(d.Size).rounded())
	same := func(want, got string, spell func(string) string) bool { return want == "" || spell(want) == spell(got) }
	return d.Barred() == "" && Size(d.Size) >= least && (s.MaxSize == "" || labelled <= most) &&
		(s.Rotational == nil || *s.Rotational == d.Rotational) &&
		same(s.Transport, d.Transport, plain) && same(s.Serial, d.Serial, plain) && same(s.WWN, d.WWN, plainWWN) &&
		(s.Model == "" || matchesModel(s.Model, d.Model)) && (s.Path == "" || slices.Contains(d.Links, s.Path))
}

// plain ignores letter case, and that udev writes _ for the spaces in a name.
func plain(text string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(text), "_", " ")), " ")
}

var wwnDecoration = regexp.MustCompile(`^(0x|eui\.|naa\.)|[: -]`)

func plainWWN(text string) string { return wwnDecoration.ReplaceAllString(plain(text), "") }

func matchesModel(pattern, model string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(plain(pattern)), `\*`, ".*")
	matched, _ := regexp.MatchString("^"+expression+"$", plain(model)) // it is quoted
	return matched
}
