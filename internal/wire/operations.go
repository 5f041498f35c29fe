package wire

import (
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Prefix begins every route.
const Prefix = "/api/v1"

// List is the reply of every route that lists.
type List[T any] struct {
	Items []T `json:"items"`
}

// Status is the state of the server as a whole.
type Status struct {
	Version     string                      `json:"version"`
	DataPath    string                      `json:"data_path,omitempty"`
	Errors      definitions.Faults          `json:"errors,omitempty" doc:"Why the data directory is invalid. Its last valid state is served."`
	Warnings    definitions.Faults          `json:"warnings,omitempty"`
	Bootstraps  []lifecycle.BootstrapStatus `json:"bootstraps"`
	Rollouts    []lifecycle.RolloutStatus   `json:"rollouts,omitempty" doc:"The latest of each bootstrap and profile."`
	Move        *Move                       `json:"move,omitempty" doc:"Present if the server has --moving-to."`
	Unready     string                      `json:"unready,omitempty" doc:"Why /readyz answers 503. The other fields may then be stale."`
	Replicas    []Replica                   `json:"replicas,omitempty"`
	Descriptors int                         `json:"descriptors,omitempty" doc:"How many files the server may have open."`
}

// ReplicaHeader names the reply header that gives each other replica's API URL.
const ReplicaHeader = "Pilotlight-Replica"

// Replica is a server that has joined the shared store. It need not be running.
type Replica struct {
	Name      string `json:"name"`
	BootURL   string `json:"boot_url"`
	TLSURL    string `json:"tls_url"`
	APIURL    string `json:"api_url,omitempty"`
	Version   string `json:"version"`
	Directory string `json:"directory" doc:"A digest of the definitions in its data directory."`
	Self      bool   `json:"self,omitempty" doc:"True for the replica that answered."`
	Problem   string `json:"problem,omitempty"`
}

// EventPage is a page of events, oldest first.
type EventPage struct {
	Items []lifecycle.Event `json:"items"`
	Next  uint64            `json:"next" doc:"Send it as after to get the next page."`
	More  bool              `json:"more,omitempty" doc:"True if more events match than the limit allows."`
}

// Progress is the answer to a wait.
type Progress struct {
	Reached    bool                    `json:"reached" doc:"The attempt has reached the stage, and is up if that was asked for."`
	Superseded bool                    `json:"superseded,omitempty" doc:"The machine is in another attempt, so this wait can never succeed."`
	Machine    lifecycle.MachineStatus `json:"machine"`
	Cursor     string                  `json:"cursor" doc:"Send it as seen to wait for the next change."`
}

// Reprovision asks for a machine's next attempt.
type Reprovision struct {
	Key   string                  `json:"key,omitempty" maxLength:"200" doc:"An idempotency key. If it has already started an attempt of this machine, the request does nothing."`
	Power bool                    `json:"power,omitempty" doc:"Also have its BMC power-cycle it, to boot from the network or from media."`
	Seen  *lifecycle.MachineBasis `json:"seen,omitempty" doc:"The basis field of the status that you read. If it has changed, the action is refused."`
}

// ReprovisionAll asks for the next attempt of several machines, or to cancel it.
type ReprovisionAll struct {
	Seen  []lifecycle.MachineBasis `json:"seen" minItems:"1" doc:"The basis of each machine. If any has changed, nothing is done."`
	Power bool                     `json:"power,omitempty" doc:"Also have their BMCs power-cycle them. A cancel takes no notice of it."`
}

// GateAction is the request that releases or skips a bootstrap.
type GateAction struct {
	Seen *lifecycle.GateBasis `json:"seen,omitempty" doc:"The basis field of the status that you read. If it has changed, the action is refused."`
}

// Approve asks to release a machine's secrets.
type Approve struct {
	Address string                  `json:"address,omitempty" doc:"The address to approve. It may be left out if only one has asked."`
	TPM     string                  `json:"tpm,omitempty" doc:"Under release: tpm, the hash of the TPM to accept. It may be left out if the machine has no pin, and only one was refused."`
	Seen    *lifecycle.MachineBasis `json:"seen,omitempty" doc:"The basis field of the status that you read. If it has changed, the action is refused."`
}

// Reset asks to clear a bootstrap's record.
type Reset struct {
	Reprovision bool                 `json:"reprovision,omitempty" doc:"Also reprovision every member."`
	Seen        *lifecycle.GateBasis `json:"seen,omitempty" doc:"The basis field of the status that you read. If it has changed, the action is refused."`
}

// Token is a named credential.
type Token struct {
	Name     string    `json:"name" pattern:"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$" patternDescription:"up to 64 letters, digits and _.@-"`
	ReadOnly bool      `json:"read_only,omitempty"`
	Created  time.Time `json:"created,omitzero" readOnly:"true"`
	Secret   string    `json:"secret,omitempty" readOnly:"true" doc:"Returned only when the token is created."`
}

// Asset is a file that /assets/ serves.
type Asset struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256,omitempty" doc:"Left out of lists, which would have to read every file."`
	File   string `json:"file,omitempty" doc:"Its path, if it is in the assets folder."`
}

// CachedImage is a file that the cache has, or that a definition names.
type CachedImage struct {
	assets.ImageStatus
	UsedBy []definitions.Ref `json:"used_by,omitempty" doc:"The profiles and bundles that name it."`
}

// Pull asks for downloads.
type Pull struct {
	Images []assets.Image `json:"images,omitempty" doc:"By default, every image that the definitions name."`
}

// Verify asks who has signed a cached image.
type Verify struct {
	Image     assets.Image `json:"image"`
	Signature []byte       `json:"signature" doc:"A detached, binary OpenPGP signature."`
	Keys      []byte       `json:"keys" doc:"OpenPGP public keys, binary or armoured."`
}

// Signer is the key that has signed an image. Whether to trust it is the caller's to decide.
type Signer struct {
	Fingerprint string `json:"fingerprint"`
}

// Prune asks for the removal of the cached images that no definition names.
type Prune struct {
	DryRun bool `json:"dry_run,omitempty"`
}

// Blob is an upload that bundles can name by digest.
type Blob struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}
