package wire

import (
	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Power asks for an action on one machine.
type Power struct {
	lifecycle.PowerRequest
	Seen *lifecycle.MachineBasis `json:"seen,omitempty" doc:"The basis field of the status that you read. If it has changed, the action is refused."`
}

// PowerAll asks for an action on several.
type PowerAll struct {
	lifecycle.PowerRequest
	Seen []lifecycle.MachineBasis `json:"seen" minItems:"1" doc:"The basis of each machine. If any has changed, nothing is done."`
}

// BMCReading is what a BMC has just said.
type BMCReading struct {
	BMC     string       `json:"bmc"`
	Machine groups.MAC   `json:"machine,omitempty" doc:"The machine whose group names it."`
	State   bmc.State    `json:"state,omitempty" enum:"on,off,changing"`
	UUID    string       `json:"uuid,omitempty"`
	MACs    []groups.MAC `json:"macs,omitempty"`
	Problem string       `json:"problem,omitempty" doc:"Why it could not be read, or why it is another machine's."`
	Doubt   string       `json:"doubt,omitempty" doc:"Why it may power the machine on, and may not yet cut its power."`
}

// ReadBMCs calls read for many BMCs at once, so that those which are away are waited for together.
func ReadBMCs(ids []string, read func(id string) BMCReading) []BMCReading {
	readings := make([]BMCReading, len(ids))
	var all errgroup.Group
	all.SetLimit(32)
	for i, id := range ids {
		all.Go(func() error {
			readings[i] = read(id)
			return nil
		})
	}
	_ = all.Wait() // none fails
	return readings
}
