package promises_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/promises"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

type schema struct {
	Ref        string `json:"$ref"`
	Type       json.RawMessage
	Default    json.RawMessage
	Enum       []string
	Required   []string
	Items      *schema
	Properties map[string]*schema
	// AdditionalProperties is a schema or a boolean.
	AdditionalProperties json.RawMessage
}

type content map[string]struct{ Schema *schema }

type document struct {
	Paths map[string]map[string]struct {
		Parameters []struct {
			Name, In string
			Required bool
			Schema   *schema
		}
		RequestBody struct {
			Required bool
			Content  content
		}
		Responses map[string]struct{ Content content }
	}
	Components struct{ Schemas map[string]*schema }

	facts []string
}

// walk lists what a client may send, or may expect, at a place. What is required of it is one
// fact, so that requiring more breaks that.
func (d *document) walk(place string, s *schema, sent bool) {
	if s.Ref != "" {
		name := s.Ref[strings.LastIndex(s.Ref, "/")+1:]
		d.facts = append(d.facts, place+" is "+name)
		s, place = d.Components.Schemas[name], name
	}
	d.facts = append(d.facts, strings.TrimSuffix(fmt.Sprintf("%s %s, by default %s", place, s.Type, s.Default), ", by default "))
	for _, value := range s.Enum {
		d.facts = append(d.facts, place+" may be "+value)
	}
	if sent && s.Properties != nil {
		d.facts = append(d.facts, fmt.Sprint(place, " needs ", slices.Sorted(slices.Values(s.Required))))
	}
	for name, property := range s.Properties {
		if d.walk(place+"."+name, property, sent); !sent && slices.Contains(s.Required, name) {
			d.facts = append(d.facts, place+"."+name+" is always given")
		}
	}
	if s.Items != nil {
		d.walk(place+"[]", s.Items, sent)
	}
	if values := new(schema); json.Unmarshal(s.AdditionalProperties, values) == nil {
		d.walk(place+"{}", values, sent)
	}
}

func TestOpenAPI(t *testing.T) {
	text := []byte(st.Start(t, nil).API("GET", "/openapi.json", "").Body)
	var d document
	var indented bytes.Buffer
	st.Must(t, json.Unmarshal(text, &d))
	st.Must(t, json.Indent(&indented, text, "", " "))
	for path, methods := range d.Paths {
		for method, op := range methods {
			route, needed := strings.ToUpper(method)+" "+path, []string{}
			for _, p := range op.Parameters {
				if d.walk(route+" "+p.In+" "+p.Name, p.Schema, true); p.Required {
					needed = append(needed, p.Name)
				}
			}
			if op.RequestBody.Required {
				needed = append(needed, "a body")
			}
			d.facts = append(d.facts, fmt.Sprint(route, " needs ", slices.Sorted(slices.Values(needed))))
			for kind, body := range op.RequestBody.Content {
				d.walk(route+" takes "+kind, body.Schema, true)
			}
			for status, response := range op.Responses {
				d.facts = append(d.facts, route+" answers "+status)
				for kind, body := range response.Content {
					if body.Schema != nil {
						d.walk(route+" answers "+status+" "+kind, body.Schema, false)
					}
				}
			}
		}
	}
	promises.Keep(t, "api", d.facts)
	promises.Generate(t, "docs/schemas/openapi.json", strings.Replace(indented.String(), `"version": "test"`, `"version": "v1"`, 1)+"\n")
}

func TestMetrics(t *testing.T) {
	s := st.Start(t, st.Kept(1, ""))
	s.BringUp(1)
	s.StartRollout("another-key")
	s.Get("/")
	var facts []string
	values := regexp.MustCompile(`="[^"]*"| \S+$`)
	for line := range strings.SplitSeq(s.Do("GET", s.APIURL+"/metrics", "", "Authorization", "Bearer "+s.Token).Body, "\n") {
		if strings.HasPrefix(line, "pilotlight_") {
			facts = append(facts, values.ReplaceAllString(line, ""))
		}
	}
	promises.Keep(t, "metrics", facts)
}
