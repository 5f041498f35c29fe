package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// These are the keys of a resource's private state.
const (
	// instanceKey stores an id that the resource got when it was created, and that the server keeps with
	// what it wrote. Only this distinguishes a replaced resource from its successor of the same name.
	// A later resource's id sorts after an earlier one's.
	instanceKey = "instance"
	// importedKey is true until the first read after an import.
	importedKey = "imported"
	// seenKey carries a bootstrap's basis from the plan of its destroy to the apply.
	seenKey = "seen"
)

// privateState stands for a type that the framework does not export.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// getPrivate returns the zero value for a key that was never set.
func getPrivate[T any](ctx context.Context, private privateState, key string, diags *diag.Diagnostics) (value T) {
	data, more := private.GetKey(ctx, key)
	diags.Append(more...)
	if len(data) == 0 {
		return value
	}
	if err := json.Unmarshal(data, &value); err != nil {
		diags.AddError("Invalid private state",
			fmt.Sprintf("%s: %v; remove the resource from the state, and import it", key, err))
	}
	return value
}

func setPrivate[T any](ctx context.Context, private privateState, key string, value T, diags *diag.Diagnostics) {
	data, _ := json.Marshal(value) // plain values always encode
	diags.Append(private.SetKey(ctx, key, data)...)
}

// newInstance returns an id made from the time. It sorts after that of the object's present owner,
// even if the clock is wrong. If the owner cannot be read, the write that follows reports why.
func (s *session) newInstance(present func(*client.Client) definitions.Owner) string {
	var last int64
	if api, err := s.connect(); err == nil {
		last, _ = strconv.ParseInt(present(api).Instance, 10, 64) // with no owner it is 0
	}
	return fmt.Sprintf("%019d", max(time.Now().UnixNano(), last+1))
}

// refreshOwner returns a resource's writer attribute, which shows another instance as drift.
// An imported resource adopts the instance that the server has on record.
func refreshOwner(
	ctx context.Context, private privateState, owner definitions.Owner, diags *diag.Diagnostics,
) types.String {
	if getPrivate[bool](ctx, private, importedKey, diags) {
		setPrivate(ctx, private, instanceKey, owner.Instance, diags)
		setPrivate(ctx, private, importedKey, false, diags)
	}
	instance := getPrivate[string](ctx, private, instanceKey, diags)
	if owner.Writer == definitions.WriterTerraform && owner.Instance != instance {
		return types.StringValue("another terraform resource")
	}
	return writerValue(owner.Writer)
}

func writerAttribute() schema.StringAttribute {
	return schema.StringAttribute{Computed: true, Default: stringdefault.StaticString(string(definitions.WriterTerraform)),
		Description: "`terraform`, unless `apply`, `api` or `another terraform resource` owns it on the server. " +
			"A plan then shows that Terraform takes it over."}
}

// isForeign reports whether Terraform may take a writer's objects only after a plan has shown that. An object
// in the state may have been written by Matchbox's provider, or before writers were recorded, and is not foreign.
func isForeign(w definitions.Writer) bool {
	return w != definitions.WriterTerraform && w != definitions.WriterUnknown && w != definitions.WriterMatchbox
}

func writerValue(w definitions.Writer) types.String {
	if !isForeign(w) {
		w = definitions.WriterTerraform
	}
	return types.StringValue(string(w))
}

// ownership is what a resource owns on the server, as far as its state knows.
type ownership struct {
	// refs is empty for a resource that is being created. The resource's own object comes first.
	refs     []definitions.Ref
	instance string
	// takenFrom is the writer from which the plan showed them being taken.
	takenFrom definitions.Writer
}

func ownershipOf(ctx context.Context, refs []definitions.Ref, private privateState, diags *diag.Diagnostics) ownership {
	own := ownership{refs: refs, instance: getPrivate[string](ctx, private, instanceKey, diags)}
	if own.instance == "" { // the first release stored no instance, and the server recorded its writes as the API's
		own.takenFrom = definitions.WriterAPI
	}
	return own
}

// mayTake reports whether the plan covers what a write does to another writer's object.
func (own ownership) mayTake(v wire.Victim) bool {
	if isForeign(v.Writer) {
		return v.Writer == own.takenFrom && slices.Contains(own.refs, v.Ref)
	}
	return v.Action == wire.Unchanged || slices.Contains(own.refs, v.Ref)
}

// lostTo names the owner that has taken an object from this resource, or returns "". An earlier
// instance does not count: a restore brought its record back, and the name belongs to this resource.
func (own ownership) lostTo(owner definitions.Owner) string {
	switch {
	case isForeign(owner.Writer) && owner.Writer != own.takenFrom:
		return owner.Writer.Phrase()
	case owner.Writer == definitions.WriterTerraform && owner.Instance > own.instance:
		return "another Terraform resource, such as the one that replaced this"
	}
	return ""
}

func warnKept(ref definitions.Ref, owner string, diags *diag.Diagnostics) {
	diags.AddWarning("Kept "+ref.String(), fmt.Sprintf("It now belongs to %s, so it stays on the server. "+
		"To delete it anyway, run: pilotlight delete %s %s", owner, ref.Kind, ref.ID))
}

func errForeign(v wire.Victim) error {
	return fmt.Errorf("%s %s, which the plan did not show. Import it and plan again, or choose another name",
		v.Ref, v.Fate())
}
