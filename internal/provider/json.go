package provider

import (
	"context"
	"encoding/json"
	"math/big"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"github.com/zclconf/go-cty/cty/msgpack"
)

// numberBits is the precision of Terraform's numbers.
const numberBits = 512

// decode fills target from the value's JSON. It fails if any part of the value is unknown.
func decode(ctx context.Context, value attr.Value, target any) error {
	raw, err := value.ToTerraformValue(ctx)
	if err != nil {
		return err
	}
	data, err := toJSON(raw)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, target)
}

// toJSON returns what Terraform's jsonencode would. The value reaches cty through the plugin protocol's encoding.
func toJSON(value tftypes.Value) ([]byte, error) {
	packed, err := tfprotov6.NewDynamicValue(tftypes.DynamicPseudoType, value)
	if err != nil {
		return nil, err
	}
	unpacked, err := msgpack.Unmarshal(packed.MsgPack, cty.DynamicPseudoType)
	if err != nil {
		return nil, err
	}
	return ctyjson.Marshal(unpacked, unpacked.Type())
}

// fromJSON returns what Terraform's jsondecode would.
func fromJSON(ctx context.Context, value any) attr.Value {
	switch value := value.(type) {
	case string:
		return types.StringValue(value)
	case bool:
		return types.BoolValue(value)
	case json.Number:
		number, _, _ := big.ParseFloat(string(value), 10, numberBits, big.ToNearestEven) // nil, so null, if out of range
		return types.NumberValue(number)
	case []any:
		kinds, elements := make([]attr.Type, len(value)), make([]attr.Value, len(value))
		for i := range value {
			elements[i] = fromJSON(ctx, value[i])
			kinds[i] = elements[i].Type(ctx)
		}
		return types.TupleValueMust(kinds, elements)
	case map[string]any:
		kinds, members := map[string]attr.Type{}, map[string]attr.Value{}
		for name := range value {
			members[name] = fromJSON(ctx, value[name])
			kinds[name] = members[name].Type(ctx)
		}
		return types.ObjectValueMust(kinds, members)
	}
	return types.StringNull()
}
