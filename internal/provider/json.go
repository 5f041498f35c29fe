package provider

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// numberBits is the precision of Terraform's numbers.
const numberBits = 512

// decode fills target as if from the value's JSON. It fails if any of it is unknown.
func decode(ctx context.Context, value attr.Value, target any) error {
	raw, err := value.ToTerraformValue(ctx)
	if err != nil {
		return err
	}
	if !raw.IsFullyKnown() {
		return errors.New("it is not known yet")
	}
	data, err := json.Marshal(toJSON(raw))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, target)
}

func toJSON(value tftypes.Value) any {
	var (
		text     string
		truth    bool
		number   big.Float
		elements []tftypes.Value
		members  map[string]tftypes.Value
	)
	switch {
	case value.IsNull():
	case value.As(&text) == nil:
		return text
	case value.As(&truth) == nil:
		return truth
	case value.As(&number) == nil:
		return json.Number(number.Text('f', -1))
	case value.As(&elements) == nil:
		list := make([]any, len(elements))
		for i, element := range elements {
			list[i] = toJSON(element)
		}
		return list
	case value.As(&members) == nil:
		object := make(map[string]any, len(members))
		for name, member := range members {
			object[name] = toJSON(member)
		}
		return object
	}
	return nil
}

// fromJSON returns what Terraform's jsondecode would.
func fromJSON(ctx context.Context, value any) attr.Value {
	switch value := value.(type) {
	case string:
		return types.StringValue(value)
	case bool:
		return types.BoolValue(value)
	case json.Number:
		number, _, _ := big.ParseFloat(string(value), 10, numberBits, big.ToNearestEven) // nil, so null, if it is absurd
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
