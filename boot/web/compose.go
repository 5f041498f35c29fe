package web

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Composer makes the body of each route from a request, and does no I/O. It
// fills in the request's Template and Include itself.
type Composer struct {
	Renderer *ignition.Renderer
	Template func(definitions.Ref) (text string, found bool)
}

func (c Composer) with(req ignition.Request, kind definitions.Kind, id string) ignition.Request {
	req.Include = func(name string) (string, bool) { return c.Template(definitions.Ref{Kind: kind, ID: name}) }
	req.Template, _ = req.Include(id)
	return req
}

func templateError(kind definitions.Kind, id string, faults []ignition.Fault) error {
	if len(faults) == 0 {
		return nil
	}
	return &ignition.Error{Template: string(kind) + "/" + id, Faults: faults}
}

// Config returns what /ignition serves.
func (c Composer) Config(req ignition.Request) (ignition.Config, error) {
	return c.Renderer.Render(c.with(req, definitions.KindIgnition, req.Plan.Profile.IgnitionID))
}

// Text returns what /generic or /cloud serves.
func (c Composer) Text(req ignition.Request, kind definitions.Kind) ([]byte, error) {
	id := templateID(req.Plan.Profile, kind)
	if id == "" {
		return nil, failf(http.StatusNotFound, "profile %q has no %s_id", req.Plan.Profile.ID, kind)
	}
	body, faults := c.text(c.with(req, kind, id), kind)
	return body, templateError(kind, id, faults)
}

func templateID(p *profiles.Profile, kind definitions.Kind) string {
	switch kind {
	case definitions.KindIgnition:
		return p.IgnitionID
	case definitions.KindGeneric:
		return p.GenericID
	case definitions.KindCloud:
		return p.CloudID
	default:
		return p.IPXEID
	}
}

func (c Composer) text(req ignition.Request, kind definitions.Kind) ([]byte, []ignition.Fault) {
	body, faults := c.Renderer.Text(req, templateID(req.Plan.Profile, kind))
	if faults != nil || kind != definitions.KindCloud || bytes.HasPrefix(body, []byte("#!")) {
		return body, faults
	}
	if first, _, _ := bytes.Cut(body, []byte("\n")); string(bytes.TrimRight(first, " \t\r")) != "#cloud-config" {
		return nil, []ignition.Fault{{Line: 1, Message: "is neither a cloud-config nor a script; begin it with #cloud-config or #!"}}
	}
	if err := yaml.Unmarshal(body, new(yaml.Node)); err != nil {
		return nil, []ignition.Fault{{Message: "does not give YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")}}
	}
	return body, nil
}

// boot runs the templates in the profile's Boot. What comes out empty is dropped.
func (c Composer) boot(req ignition.Request) (profiles.Boot, []ignition.Fault) {
	var faults []ignition.Fault
	ran := false
	one := func(field, text string) string {
		if text = req.Plan.Profile.Expand(text); !strings.Contains(text, "{{") {
			return text
		}
		part := c.with(req, definitions.KindIPXE, "")
		part.Template, ran = text, true
		out, failed := c.Renderer.Script(part)
		for _, f := range failed {
			f.Line, f.Field, f.Message = 0, field, strings.TrimPrefix(f.Field+": "+f.Message, ": ")
			faults = append(faults, f)
		}
		return strings.TrimSpace(string(out))
	}
	each := func(field string, texts []string) (out []string) {
		for i, text := range texts {
			out = append(out, one(fmt.Sprintf("%s[%d]", field, i), text))
		}
		return slices.DeleteFunc(out, func(text string) bool { return text == "" })
	}
	written := req.Plan.Profile.Boot
	boot := profiles.Boot{Kernel: one("boot.kernel", written.Kernel), Initrd: each("boot.initrd", written.Initrd), Args: each("boot.args", written.Args)}
	if ran && faults == nil { // metadata may hold what a profile may not
		(&profiles.Profile{Boot: boot}).Check(func(field, message string) {
			faults = append(faults, ignition.Fault{Field: field, Message: "once its template has run, " + message})
		})
	}
	return boot, faults
}

// bootOf is boot for a request that is to be answered with it.
func (c Composer) bootOf(req ignition.Request) (profiles.Boot, error) {
	profile := req.Plan.Profile
	if profile.Installer != "" && req.Labels.MAC() == "" {
		return profiles.Boot{}, errors.New("the query has no mac, so there is no telling whether this machine is installed already; boot through /boot.ipxe")
	}
	boot, faults := c.boot(req)
	if faults != nil {
		return boot, &ignition.Error{Template: fmt.Sprintf("profile %q", profile.ID), Faults: faults}
	}
	return boot, nil
}

// Check tries every route as if one of the plan's machines had asked. It calls
// fault with the profile or the template that is to blame.
func (c Composer) Check(req ignition.Request, fault func(definitions.Ref, ignition.Fault)) {
	profile := req.Plan.Profile
	req.Server.BootURL = "http://192.0.2.1:8080"
	report := func(ref definitions.Ref, req ignition.Request, render func(ignition.Request) []ignition.Fault) (sound bool) {
		faults := ignition.Try(req, render)
		for _, f := range faults {
			fault(ref, f)
		}
		return len(faults) == 0
	}
	try := func(kind definitions.Kind, render func(ignition.Request) []ignition.Fault) {
		ref := definitions.Ref{Kind: kind, ID: templateID(profile, kind)}
		if _, found := c.Template(ref); found {
			report(ref, c.with(req, kind, ref.ID), render)
		}
	}
	try(definitions.KindIgnition, c.Renderer.Check)
	for _, kind := range []definitions.Kind{definitions.KindGeneric, definitions.KindCloud} {
		try(kind, func(req ignition.Request) []ignition.Fault {
			_, faults := c.text(req, kind)
			return faults
		})
	}
	whole := req
	whole.Template = bootText(profile.Boot)
	boots := report(definitions.Ref{Kind: definitions.KindProfile, ID: profile.ID}, whole, func(req ignition.Request) []ignition.Fault {
		_, faults := c.boot(req)
		return faults
	})
	if boots {
		try(definitions.KindIPXE, func(req ignition.Request) []ignition.Fault {
			boot, faults := c.boot(req)
			if faults == nil {
				_, faults = c.ownScript(req, boot)
			}
			return faults
		})
	}
}
