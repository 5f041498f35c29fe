package provider

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// reader reads definitions for the refresh of one resource.
type reader struct {
	api   *client.Client
	state tftypes.Value
}

// get returns an object with its hidden passwords filled in from the state. If the ETag shows
// that the server has different ones, they stay hidden, so that the plan shows the drift.
func (r reader) get(ctx context.Context, ref definitions.Ref) (definitions.Object, error) {
	shown, err := r.api.Get(ctx, ref)
	if err != nil {
		return shown, err
	}
	restored, _ := wire.WithPasswords(shown, func() []byte {
		state, _ := toJSON(r.state) // a state has no unknown value, so this does not fail
		return state
	})
	meta := *shown.About()
	*restored.About() = definitions.Meta{}
	if !wire.IsKeyed(meta.ETag) && wire.ETagOf(restored) != meta.ETag {
		restored = shown
	}
	*restored.About() = meta
	return restored, nil
}

// keyedDigests returns digests in the form that is safe in a plan or a state. A plain digest would let
// whoever reads those confirm a guess at a secret.
func keyedDigests(ctx context.Context, api *client.Client, digests map[string]string) (types.Map, error) {
	key, err := keyer(ctx, api, slices.Collect(maps.Values(digests)))
	values := map[string]attr.Value{}
	for name, digest := range digests {
		values[name] = types.StringValue(key(digest))
	}
	return types.MapValueMust(types.StringType, values), err
}

// keyer returns a function that keys any of the digests. A read-only token receives them
// already keyed, and may not ask the server to key others.
func keyer(ctx context.Context, api *client.Client, digests []string) (func(string) string, error) {
	digests = slices.DeleteFunc(digests, func(digest string) bool { return digest == "" || wire.IsKeyed(digest) })
	if len(digests) == 0 {
		return func(digest string) string { return digest }, nil
	}
	return api.KeyDigests(ctx, digests)
}
