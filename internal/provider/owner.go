package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// The keys of a resource's private state.
const (
	// instanceKey holds an id that the resource got when it was created, and that the
	// server keeps with what it wrote. A replaced resource has its successor's name, and
	// only this tells the two apart. A later resource's id sorts after an earlier one's.
	instanceKey = "instance"
	// importedKey is true until the first read after an import.
	importedKey = "imported"
	// seenKey holds a bootstrap's basis, from the plan of its destroy to the apply.
	seenKey = "seen"
)

// privateState is the framework's, whose own type is internal to it.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// recall returns the zero value for a key that was never set.
func recall[T any](ctx context.Context, private privateState, key string, diags *diag.Diagnostics) (value T) {
	data, more := private.GetKey(ctx, key)
	diags.Append(more...)
	if len(data) == 0 {
		return value
	}
	if err := json.Unmarshal(data, &value); err != nil {
		diags.AddError("Invalid private state", fmt.Sprintf("%s: %v; remove the resource from the state, and import it", key, err))
	}
	return value
}

func remember[T any](ctx context.Context, private privateState, key string, value T, diags *diag.Diagnostics) {
	data, _ := json.Marshal(value) // plain values always encode
	diags.Append(private.SetKey(ctx, key, data)...)
}

// newInstance returns the time as an id. Whatever the clock says, it is later than that of
// the object's present owner. If that cannot be read, the write that follows reports why.
func (s *session) newInstance(present func(*client.Client) definitions.Owner) string {
	var last int64
	if api, err := s.connect(); err == nil {
		last, _ = strconv.ParseInt(present(api).Instance, 10, 64) // with no owner it is 0
	}
	return fmt.Sprintf("%019d", max(time.Now().UnixNano(), last+1))
}

// refreshOwner returns a resource's writer attribute, in which another instance is drift.
// An imported resource becomes the instance that the server has on record.
func refreshOwner(ctx context.Context, private privateState, owner definitions.Owner, diags *diag.Diagnostics) types.String {
	if recall[bool](ctx, private, importedKey, diags) {
		remember(ctx, private, instanceKey, owner.Instance, diags)
		remember(ctx, private, importedKey, false, diags)
	}
	if owner.Writer == definitions.WriterTerraform && owner.Instance != recall[string](ctx, private, instanceKey, diags) {
		return types.StringValue("another terraform resource")
	}
	return writerValue(owner.Writer)
}

func writerAttribute() schema.StringAttribute {
	return schema.StringAttribute{Computed: true, Default: stringdefault.StaticString(string(definitions.WriterTerraform)),
		Description: "`terraform`, unless `apply`, `api` or `another terraform resource` owns it on the server. A plan then shows that Terraform takes it over."}
}

// isRival reports whether a writer's objects are Terraform's only once a plan has said so.
// A resource that is in the state may come from Matchbox's provider, or from before writers were recorded.
func isRival(w definitions.Writer) bool {
	return w != definitions.WriterTerraform && w != definitions.WriterUnknown && w != definitions.WriterMatchbox
}

func writerValue(w definitions.Writer) types.String {
	if !isRival(w) {
		w = definitions.WriterTerraform
	}
	return types.StringValue(string(w))
}

// holding is what a resource has on the server, as far as its state knows.
type holding struct {
	// refs are empty for a resource that is being created. Its own object comes first.
	refs     []definitions.Ref
	instance string
	// rival is the writer from which the plan showed them being taken.
	rival definitions.Writer
}

func holdingOf(ctx context.Context, refs []definitions.Ref, private privateState, diags *diag.Diagnostics) holding {
	h := holding{refs: refs, instance: recall[string](ctx, private, instanceKey, diags)}
	if h.instance == "" { // a provider that kept no instance named no writer either
		h.rival = definitions.WriterAPI
	}
	return h
}

// mayTake reports whether the plan covers what a write does to another writer's object.
func (h holding) mayTake(v wire.Victim) bool {
	if isRival(v.Writer) {
		return v.Writer == h.rival && slices.Contains(h.refs, v.Ref)
	}
	return v.Action == wire.Unchanged || slices.Contains(h.refs, v.Ref)
}

// lostTo names who has had an object since this resource did, or returns "". An earlier
// instance is not one of those: a restore brought its record back, and the name is this one's.
func (h holding) lostTo(owner definitions.Owner) string {
	switch {
	case isRival(owner.Writer) && owner.Writer != h.rival:
		return owner.Writer.Phrase()
	case owner.Writer == definitions.WriterTerraform && owner.Instance > h.instance:
		return "another Terraform resource, such as the one that replaced this"
	}
	return ""
}

func warnKept(ref definitions.Ref, owner string, diags *diag.Diagnostics) {
	diags.AddWarning("Kept "+ref.String(), fmt.Sprintf(
		"It now belongs to %s, so it stays on the server. If it should go all the same, run: pilotlight delete %s %s", owner, ref.Kind, ref.ID))
}

func errForeign(v wire.Victim) error {
	return fmt.Errorf("%s %s, which the plan did not show. Import it and plan again, or choose another name", v.Ref, v.Fate())
}
