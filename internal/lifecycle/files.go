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
	// FileUnknown is not measured against the current revision, or is past the last stored difference.
	FileUnknown FileState = "unknown"
)

// FileStatus is one path that a machine must have, beside what it measured there.
type FileStatus struct {
	assets.Expectation
	State  FileState `json:"state" enum:"matches,differs,unknown"`
	Found  string    `json:"found,omitempty"`
	Reason string    `json:"reason,omitempty"`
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
	for _, want := range plan.Manifest.Expectations() {
		f := FileStatus{Expectation: want, State: FileUnknown}
		switch {
		case !compared:
		case len(rest) > 0 && rest[0].Path == want.Path:
			f.State, f.Found, f.Reason = FileDiffers, rest[0].Found, rest[0].Reason
			rest = rest[1:]
		case len(rest) > 0 || m.Node.Differing == len(m.Node.Differences):
			f.State, f.Found = FileMatches, want.Want
		}
		files = append(files, f)
	}
	return files
}
