package provider

import (
	"encoding/json"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestMetadataSurvivesTerraformsValues(t *testing.T) {
	for _, text := range []string{
		`{"empty":[[],{},""],"mixed":[1,"two",true,null,{"a":null}],"text":"Zürich 🚀 \"007\"\n"}`,
		`{"numbers":[0,-1,0.1,0.5,1.25,10000000,9007199254740993,18446744073709551616,0.000000001]}`,
	} {
		var given, back groups.Metadata
		servertest.Must(t, json.Unmarshal([]byte(text), &given))
		servertest.Must(t, decode(t.Context(), metadataValue(t.Context(), given), &back))
		if got, _ := json.Marshal(back); string(got) != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestDecodeAcceptsNullAndRefusesUnknown(t *testing.T) {
	within := func(value attr.Value) attr.Value {
		kinds := map[string]attr.Type{"a": value.Type(t.Context())}
		return types.DynamicValue(types.ObjectValueMust(kinds, map[string]attr.Value{"a": value}))
	}
	for _, value := range []attr.Value{types.DynamicNull(), types.DynamicUnknown(), types.StringNull(), types.StringUnknown()} {
		for _, outer := range []attr.Value{value, within(value)} {
			if err := decode(t.Context(), outer, new(groups.Metadata)); (err != nil) != value.IsUnknown() {
				t.Errorf("%v gives %v", outer, err)
			}
		}
	}
}
