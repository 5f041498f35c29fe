package provider

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// reader reads definitions for the refresh of one resource.
type reader struct {
	api   *client.Client
	state tftypes.Value
}

// get fills in the passwords that the server hides from those in the state. If the ETag
// shows that the server has others, they stay hidden, so that the plan shows the drift.
func (r reader) get(ctx context.Context, ref definitions.Ref) (wire.Object, error) {
	shown, err := r.api.Get(ctx, ref)
	if err != nil {
		return shown, err
	}
	restored, _ := wire.WithPasswords(shown, func() []byte {
		state, _ := json.Marshal(toJSON(r.state)) // it is made of plain values
		return state
	})
	meta := *shown.About()
	*restored.About() = wire.Meta{}
	if !wire.IsKeyed(meta.ETag) && wire.ETagOf(restored) != meta.ETag {
		restored = shown
	}
	*restored.About() = meta
	return restored, nil
}

// keyedDigests returns digests as a plan or a state may hold them. A plain one would let
// whoever reads those confirm a guess at a secret.
func keyedDigests(ctx context.Context, api *client.Client, digests map[string]string) (types.Map, error) {
	key, err := keyer(ctx, api, slices.Collect(maps.Values(digests)))
	values := map[string]attr.Value{}
	for name, digest := range digests {
		values[name] = types.StringValue(key(digest))
	}
	return types.MapValueMust(types.StringType, values), err
}

// keyer returns a function that keys any of the digests. A read-only token is given them
// keyed already, and may not ask for more.
func keyer(ctx context.Context, api *client.Client, digests []string) (func(string) string, error) {
	digests = slices.DeleteFunc(digests, func(digest string) bool { return digest == "" || wire.IsKeyed(digest) })
	if len(digests) == 0 {
		return func(digest string) string { return digest }, nil
	}
	return api.KeyDigests(ctx, digests)
}

func isReadOnly(err error) bool { return client.HasStatus(err, http.StatusForbidden) }
