package groups

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

type selector = map[string]string

func TestCheck(t *testing.T) {
	for _, test := range []struct {
		group  Group
		fields string
	}{
		{Group{Profile: "p"}, ""},
		{Group{Profile: "p", Selector: selector{"MAC": "01-52-54-00-A1-0C-AE"}, Release: ReleaseApproved, Aliases: []string{"525400a10caf"}}, ""},
		{Group{Release: "never"}, "profile release"},
		{Group{Profile: "p", Selector: selector{"mac": "node1"}}, "selector.mac"},
		{Group{Profile: "p", Selector: selector{"mac": ""}}, "selector.mac"},
		{Group{Profile: "p", Selector: selector{"os": " "}}, "selector.os"},
		{Group{Profile: "p", Selector: selector{"os": "a\nb"}}, "selector.os"},
		{Group{Profile: "p", Selector: selector{" ": "a"}}, "selector"},
		{Group{Profile: "p", Selector: selector{"OS": "a", "os": "b"}}, "selector.os"},
		{Group{Profile: "p", Selector: selector{"uuid": "03000200-0400-0500-0006-000700080009"}}, "selector.uuid"},
		{Group{Profile: "p", Selector: selector{"uuid": "00000000-0000-0000-0000-000000000000"}}, "selector.uuid"},
		{Group{Profile: "p", Aliases: []string{someMAC, "eth1"}}, "aliases aliases[1]"},
	} {
		var fields []string
		test.group.Check(func(field, _ string) { fields = append(fields, field) })
		if got := strings.Join(fields, " "); got != test.fields {
			t.Errorf("%+v has faults in %q, want %q", test.group, got, test.fields)
		}
	}
}

func TestMetadataKeepsItsNumbersAsWritten(t *testing.T) {
	var g Group
	if err := json.Unmarshal([]byte(`{"metadata": {"a": 10000000, "b": [9007199254740993, 1.10]}}`), &g); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(g.Metadata), "map[a:10000000 b:[9007199254740993 1.10]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
