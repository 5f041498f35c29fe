package wire

import "github.com/pilotlight-boot/pilotlight/internal/lifecycle"

// StartRollout asks for a rollout, or for a preview of one.
type StartRollout struct {
	lifecycle.RolloutOptions
	DryRun bool   `json:"dry_run,omitempty" doc:"Only say which machines and paths would change."`
	Seen   string `json:"seen,omitempty" doc:"The basis field of the preview that you read. If it has changed, the rollout is refused."`
	Key    string `json:"key,omitempty" maxLength:"200" doc:"An idempotency key. If the rollout that it started is running or paused, the reply is that one."`
}

// RolloutAction is the request that pauses, resumes or cancels a rollout.
type RolloutAction struct {
	Number int `json:"number,omitempty" doc:"The number of the rollout that you saw. If another has started, the action is refused."`
}

// MachineAction is the request that forgets a machine, or cancels its reprovision.
type MachineAction struct {
	Seen *lifecycle.MachineBasis `json:"seen,omitempty" doc:"The basis field of the status that you read. If it has changed, the action is refused."`
}

// Replace asks to move a machine's record to a new mainboard.
type Replace struct {
	With string `json:"with" doc:"The new mainboard's MAC address, or the id of a group that selects it."`
	MachineAction
}

// Move is how far the server's nodes have been told of its next address.
type Move struct {
	URL     string   `json:"url"`
	Told    int      `json:"told"`
	NotTold []string `json:"not_told,omitempty" doc:"The nodes that have not reported since, and would not find the server."`
}
