package ignition

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// query is what a template can read of the request, as .request.
type query struct {
	values map[string]string
	raw    string
	// damaged has the keys whose values are not text, and so are not among the values.
	damaged []string
}

func newQuery(req Request) query {
	values := map[string]string{}
	for key, value := range groups.Pairs(req.RawQuery) {
		if strings.EqualFold(key, "mac") {
			value = string(req.Labels.MAC())
		}
		if _, seen := values[key]; !seen {
			values[key] = value
		}
	}
	var damaged []string
	for key, value := range values {
		if !groups.IsText(key) || !groups.IsText(value) {
			delete(values, key)
			damaged = append(damaged, key)
		}
	}
	if mac := req.Labels.MAC(); mac != "" {
		values["mac"] = string(mac)
	}
	return query{values, req.RawQuery, damaged}
}

// variables are Matchbox's: the metadata, then the group's selector, then the
// request, each overriding the one before.
func variables(plan *lifecycle.Plan, q query) map[string]any {
	g, all := plan.Group, objectOf(plan.Metadata())
	for key, value := range g.Selector {
		key = strings.ToLower(strings.TrimSpace(key))
		all[key] = value
		if key == "mac" {
			all[key] = string(g.Labels().MAC())
		}
	}
	all["request"] = map[string]any{"query": q.values, "raw_query": q.raw}
	return all
}

func objectOf(metadata map[string]any) map[string]any {
	object := make(map[string]any, len(metadata)+4)
	for key, value := range metadata {
		object[key] = valueOf(value)
	}
	return object
}

func valueOf(metadata any) any {
	switch value := metadata.(type) {
	case map[string]any:
		return objectOf(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = valueOf(item)
		}
		return list
	case json.Number:
		if digits, _, _ := strings.Cut(strings.ToLower(string(value)), "e"); strings.Trim(digits, "-0.") == "" {
			return zero(0)
		}
		return number(value)
	}
	return metadata
}

// number prints as it was written, where a float64 would print 1e+07, and is
// still a number to printf and to comparisons.
type number string

// zero has a type of its own, because a template takes any text, even "0", to be true.
type zero int

func (zero) Format(out fmt.State, verb rune) { number("0").Format(out, verb) }

func (n number) Format(out fmt.State, verb rune) {
	var value any = string(n)
	switch f := numeric(n); {
	case f == nil:
	case strings.ContainsRune("eEfFgG", verb):
		value, _ = f.Float64()
	case strings.ContainsRune("bdoOxX", verb) && f.IsInt() && f.MantExp(nil) <= precision:
		value, _ = f.Int(nil)
	}
	fmt.Fprintf(out, fmt.FormatString(out, verb), value)
}

func (n number) MarshalJSON() ([]byte, error) { return []byte(n), nil }

func (n number) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(n)}, nil
}

// precision is how many bits of an integer are kept exact.
const precision = 256

// numeric returns nil for what is not a number.
func numeric(value any) *big.Float {
	var text string
	switch value := value.(type) {
	case number:
		text = string(value)
	case zero, int, uint8, float64:
		text = fmt.Sprint(value)
	default:
		return nil
	}
	f, _, _ := big.ParseFloat(text, 10, precision, big.ToNearestEven)
	return f
}
