package lifecycle

import (
	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// FileState is how a path compared at a machine's last measurement.
type FileState string

const (
	FileMatches FileState = "matches"
	FileDiffers FileState = "differs"
	// FileUnknown is not measured against the current revision.
	FileUnknown FileState = "unknown"
)

// FileStatus is one path that a machine must have, beside what it measured there.
type FileStatus struct {
	assets.Expectation
	State  FileState `json:"state" enum:"matches,differs,unknown"`
	Found  string    `json:"found,omitempty"`
	Reason string    `json:"reason,omitempty"`
}

// differingBits takes differences that are in the order of the paths.
func differingBits(paths []assets.Expectation, differences []assets.Difference) []byte {
	bits := make([]byte, (len(paths)+7)/8)
	for i, want := range paths {
		if len(differences) > 0 && differences[0].Path == want.Path {
			bits[i/8] |= 1 << (i % 8)
			differences = differences[1:]
		}
	}
	return bits
}

// Files returns the paths of a machine's current revision.
func (v View) Files(mac groups.MAC) []FileStatus {
	m := v.machine(mac)
	plan := v.finalPlan(&m)
	if plan == nil {
		return nil
	}
	var files []FileStatus
	compared, rest := m.Node.Compared == plan.Manifest.Revision(), m.Node.Differences
	for i, want := range plan.Manifest.Expectations() {
		f := FileStatus{Expectation: want, State: FileUnknown}
		switch {
		case !compared:
		case len(rest) > 0 && rest[0].Path == want.Path:
			f.State, f.Found, f.Reason = FileDiffers, rest[0].Found, rest[0].Reason
			rest = rest[1:]
		case i/8 < len(m.Node.Differs) && m.Node.Differs[i/8]&(1<<(i%8)) != 0:
			f.State, f.Reason = FileDiffers, "differs, in a way that is not recorded"
		case len(rest) > 0 || m.Node.Differing == len(m.Node.Differences) || m.Node.Differs != nil:
			f.State, f.Found = FileMatches, want.Want
		}
		files = append(files, f)
	}
	return files
}
