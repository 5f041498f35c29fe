package hardware

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Target is the disk that a selector last chose on a machine. It keeps a pick from moving to a disk that has data.
type Target struct {
	Path     string `json:"path"`
	Selector string `json:"selector"`
	// Spared are the paths of the disks that matched too.
	Spared []string `json:"spared,omitempty"`
	// Written is true once an install to it has finished.
	Written bool `json:"written,omitempty"`
}

// Choose returns the one disk to install to, given the machine's last Target, which may be zero.
// Its error says why there is none, and what to do.
func (s Selector) Choose(disks []Disk, last Target) (Disk, Target, error) {
	matched := s.Match(disks)
	if err := s.check(len(disks), len(matched)); err != nil {
		return Disk{}, last, err
	}
	if last.Selector != s.String() {
		last = Target{}
	}
	i := slices.IndexFunc(matched, func(d Disk) bool { return last.Written && d.Path == last.Path })
	if i < 0 {
		i = slices.IndexFunc(matched, func(d Disk) bool {
			return d.Size == matched[0].Size && !slices.Contains(last.Spared, d.Path)
		})
	}
	if i < 0 {
		return Disk{}, last, fmt.Errorf("%s chose %s before, and would now choose %s, which it spared then and which may "+
			"have data; put the first back or replace it, or name the disk to erase in the disk of its group, by serial",
			s, last.Path, matched[0].Path)
	}
	target := Target{Path: matched[i].Path, Selector: s.String(), Written: last.Written && matched[i].Path == last.Path}
	// A spared disk that is missing for now stays spared.
	for _, path := range slices.Concat(last.Spared, pathsOf(matched)) {
		if path != target.Path && !slices.Contains(target.Spared, path) {
			target.Spared = append(target.Spared, path)
		}
	}
	target.Spared = target.Spared[max(0, len(target.Spared)-MaxDisks):]
	return matched[i], target, nil
}

func (s Selector) check(disks, matched int) error {
	const narrow = "say which in the disk of its group or its profile, by serial, size or pick"
	switch {
	case disks > MaxDisks:
		return fmt.Errorf("it has more than the limit of %d disks; unplug some for the install", MaxDisks)
	case matched == 0 && s == Selector{}:
		return errors.New("it has no disk that could be installed to; check its disks and their driver")
	case matched == 0:
		return fmt.Errorf("none of its disks matches %s; correct the disk of its group or its profile, "+
			"or check the disk and its driver", s)
	case matched > 1 && s == Selector{}:
		return fmt.Errorf("it has %d disks that could be installed to; "+narrow, matched)
	case matched > 1 && s.Pick == "":
		return fmt.Errorf("%d of its disks match %s; "+narrow, matched, s)
	}
	return nil
}

func pathsOf(disks []Disk) (paths []string) {
	for _, d := range disks {
		paths = append(paths, d.Path)
	}
	return paths
}

// Example returns the fact that a machine would report of a disk which the selector matches.
func (s Selector) Example() string {
	size, _ := parseSize(cmp.Or(s.MinSize, s.MaxSize, "480GB")) // Check has refused any other
	rotational := 0
	if s.Rotational != nil && *s.Rotational {
		rotational = 1
	}
	escape := strings.NewReplacer(`"`, `\x22`, `\`, `\x5c`).Replace
	return fmt.Sprintf(`disk NAME="sda" TYPE="disk" SIZE="%d" ROTA="%d" RM="0" RO="0" USB="0" `+
		`TRAN="%s" MODEL="%s" SERIAL="%s" WWN="%s" LINKS="%s"`,
		size, rotational, escape(s.Transport), escape(s.Model), escape(s.Serial), escape(s.WWN), s.Path)
}
