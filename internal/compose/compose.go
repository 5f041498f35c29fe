// Package compose makes what a machine is served: boot scripts, configs and metadata.
// The boot listener, previews and trial renders all use it, so they always agree.
package compose

import (
	"bytes"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Composer makes the body of each route from a request, and does no I/O. It fills in
// the request's Template and Include itself.
type Composer struct {
	Renderer *ignition.Renderer
	Template func(definitions.Ref) (text string, found bool)
}

// NotDefinedError says that the profile does not define what was asked for.
type NotDefinedError string

func (e NotDefinedError) Error() string { return string(e) }

// templateOf returns the profile's template of the given kind. Its ID is empty if there is none.
func templateOf(p *profiles.Profile, kind definitions.Kind) definitions.Ref {
	ids := map[definitions.Kind]string{
		definitions.KindIgnition: p.IgnitionID,
		definitions.KindGeneric:  p.GenericID,
		definitions.KindCloud:    p.CloudID,
		definitions.KindIPXE:     p.IPXEID,
	}
	return definitions.Ref{Kind: kind, ID: ids[kind]}
}

// withTemplate returns the request with the template to run, which may include others of its kind.
func (c Composer) withTemplate(req ignition.Request, ref definitions.Ref) ignition.Request {
	req.Include = func(id string) (string, bool) { return c.Template(definitions.Ref{Kind: ref.Kind, ID: id}) }
	req.Template, _ = c.Template(ref)
	return req
}

func templateError(ref definitions.Ref, faults []ignition.Fault) error {
	if len(faults) == 0 {
		return nil
	}
	return &ignition.Error{Template: string(ref.Kind) + "/" + ref.ID, Faults: faults}
}

// Config returns what /ignition serves. Before sending it to a machine that no operator
// has reprovisioned, the caller must call CheckWipes.
func (c Composer) Config(req ignition.Request) (ignition.Config, error) {
	return c.Renderer.Render(c.withTemplate(req, templateOf(req.Plan.Profile, definitions.KindIgnition)))
}

// BeforeTheGuard is a part of every error from CheckWipes.
const BeforeTheGuard = "before the disks can be checked for a system"

// CheckWipes refuses an installer's config that would write to the disks before the guard could stop it.
func CheckWipes(req ignition.Request, config ignition.Config) error {
	if config.Wipes == "" {
		return nil
	}
	return fmt.Errorf("it is held, as the Ignition config of installer %q %s "+BeforeTheGuard+"; "+
		"if all on them may be lost, run pilotlight reprovision %s", req.Plan.Profile.ID, config.Wipes, req.Labels.MAC())
}

// Text returns what /generic or /cloud serves.
func (c Composer) Text(req ignition.Request, kind definitions.Kind) ([]byte, error) {
	ref := templateOf(req.Plan.Profile, kind)
	if ref.ID == "" {
		return nil, NotDefinedError(fmt.Sprintf("profile %q has no %s_id", req.Plan.Profile.ID, kind))
	}
	body, faults := c.text(c.withTemplate(req, ref), ref)
	return body, templateError(ref, faults)
}

func (c Composer) text(req ignition.Request, ref definitions.Ref) ([]byte, []ignition.Fault) {
	body, faults := c.Renderer.Text(req, ref.ID)
	if faults != nil || ref.Kind != definitions.KindCloud || bytes.HasPrefix(body, []byte("#!")) {
		return body, faults
	}
	firstLine, _, _ := bytes.Cut(body, []byte("\n"))
	if string(bytes.TrimRight(firstLine, " \t\r")) != "#cloud-config" {
		const message = "is neither a cloud-config nor a script; begin it with #cloud-config or #!"
		return nil, []ignition.Fault{{Line: 1, Message: message}}
	}
	if err := yaml.Unmarshal(body, new(yaml.Node)); err != nil {
		return nil, []ignition.Fault{{Message: "does not give YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")}}
	}
	return body, nil
}

// Check renders every route as if one of the plan's machines had asked. It calls fault
// with each finding, and with the profile or the template that is to blame.
func (c Composer) Check(req ignition.Request, fault func(definitions.Ref, ignition.Fault)) {
	type render = func(ignition.Request) []ignition.Fault
	profile := req.Plan.Profile
	req.Server.BootURL = "http://192.0.2.1:8080"
	try := func(ref definitions.Ref, req ignition.Request, run render) (valid bool) {
		faults := ignition.Try(req, run)
		for _, f := range faults {
			fault(ref, f)
		}
		return len(faults) == 0
	}
	tryTemplate := func(kind definitions.Kind, run render) {
		ref := templateOf(profile, kind)
		if _, found := c.Template(ref); found {
			try(ref, c.withTemplate(req, ref), run)
		}
	}
	tryTemplate(definitions.KindIgnition, c.Renderer.Check)
	for _, kind := range []definitions.Kind{definitions.KindGeneric, definitions.KindCloud} {
		tryTemplate(kind, func(req ignition.Request) []ignition.Fault {
			_, faults := c.text(req, templateOf(profile, kind))
			return faults
		})
	}
	bootReq := req
	bootReq.Template = bootText(profile.Boot)
	profileRef := definitions.KindProfile.Ref(profile.ID)
	bootValid := try(profileRef, bootReq, func(req ignition.Request) []ignition.Fault {
		_, faults := c.renderBoot(req)
		return faults
	})
	if bootValid {
		tryTemplate(definitions.KindIPXE, func(req ignition.Request) []ignition.Fault {
			boot, faults := c.renderBoot(req)
			if faults == nil {
				_, faults = c.customScript(req, boot)
			}
			return faults
		})
	}
}
