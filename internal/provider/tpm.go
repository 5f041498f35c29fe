package provider

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// tpmSettings is a map, because Terraform silently drops a misspelt attribute of an object, and any TPM could
// then be pinned.
type tpmSettings map[string]types.String

func tpmAttribute() schema.Attribute {
	return schema.MapAttribute{Optional: true, ElementType: types.StringType,
		Description: "For `release = \"tpm\"`. Its keys are `ek` (the hash that pins the TPM), " +
			"`ca` (its vendor's certificates, in PEM) and `diskless`."}
}

func (t tpmSettings) draft(fault func(field, message string)) groups.TPM {
	keys := []string{"ca", "diskless", "ek"}
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if !slices.Contains(keys, key) {
			fault("tpm", fmt.Sprintf("has no key %q; %s", key, unknownKeyRemedy(key, keys)))
		}
	}
	diskless := t["diskless"].ValueString()
	if !slices.Contains([]string{"", "true", "false"}, diskless) {
		fault("tpm.diskless", fmt.Sprintf("is %q; write true or false", diskless))
	}
	drafted := groups.TPM{EK: t["ek"].ValueString(), CA: t["ca"].ValueString(), Diskless: diskless == "true"}
	if drafted.NamesFile() {
		fault("tpm.ca", "has no certificate; give the file's text, with file()")
	}
	return drafted
}

func (t *tpmSettings) refresh(server groups.TPM) {
	if t.draft(func(string, string) {}) == server {
		return
	}
	*t = tpmSettings{"ek": textOrNull(server.EK), "ca": textOrNull(server.CA)}
	if server.Diskless {
		(*t)["diskless"] = types.StringValue("true")
	}
	if maps.DeleteFunc(*t, func(_ string, value types.String) bool { return value.IsNull() }); len(*t) == 0 {
		*t = nil
	}
}
