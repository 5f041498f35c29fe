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
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Composer makes the body of each route from a request, and does no I/O. It fills in
// the request's Template and Include itself.
type Composer struct {
	Renderer *ignition.Renderer
	Template func(definitions.Ref) (text string, found bool)
	// Local is definitions.Snapshot.Local.
	Local func(template definitions.Ref, name string) definitions.LocalFiles
}

// New returns a Composer of a snapshot's templates.
func New(renderer *ignition.Renderer, s *definitions.Snapshot) Composer {
	return Composer{renderer, s.Template, s.Local}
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
	req.Local = func(name string) definitions.LocalFiles { return c.Local(ref, name) }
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

// Findings receives what Check finds, with the profile or the template that is to blame.
type Findings struct {
	Fault func(definitions.Ref, ignition.Fault)
	// Fetch is called with each URL of a boot script that only a render can show. It may be nil.
	Fetch func(definitions.Ref, profiles.Fetch)
}

// Check renders every route as if one of the plan's machines had asked.
func (c Composer) Check(req ignition.Request, found Findings) {
	type render = func(ignition.Request) []ignition.Fault
	profile := req.Plan.Profile
	req.Server.BootURL = profiles.URLVariable
	try := func(ref definitions.Ref, req ignition.Request, run render) (valid bool) {
		faults := ignition.Try(req, run)
		for _, f := range faults {
			found.Fault(ref, f)
		}
		return len(faults) == 0
	}
	tryTemplate := func(kind definitions.Kind, run render) (valid bool) {
		ref := templateOf(profile, kind)
		_, exists := c.Template(ref)
		return exists && try(ref, c.withTemplate(req, ref), run)
	}
	var warnings []ignition.Fault
	tryTemplate(definitions.KindIgnition, func(req ignition.Request) (faults []ignition.Fault) {
		faults, warnings = c.Renderer.Check(req)
		return faults
	})
	for _, w := range warnings {
		found.Fault(templateOf(profile, definitions.KindIgnition), w)
	}
	for _, kind := range []definitions.Kind{definitions.KindGeneric, definitions.KindCloud} {
		tryTemplate(kind, func(req ignition.Request) []ignition.Fault {
			_, faults := c.text(req, templateOf(profile, kind))
			return faults
		})
	}
	var boot profiles.Boot
	bootReq, ref := req, definitions.KindProfile.Ref(profile.ID)
	bootReq.Template = bootText(profile.Boot)
	if !try(ref, bootReq, func(req ignition.Request) (faults []ignition.Fault) {
		boot, faults = c.renderBoot(req)
		return faults
	}) {
		return
	}
	if profile.IPXEID == "" {
		checkBoot(req.Plan, ref, bootReq.Template, boot, found)
		return
	}
	var script []byte
	if tryTemplate(definitions.KindIPXE, func(req ignition.Request) (faults []ignition.Fault) {
		script, faults = c.customScript(req, boot)
		return faults
	}) {
		ref = templateOf(profile, definitions.KindIPXE)
		text, _ := c.Template(ref)
		for _, boot := range bootsOf(string(script)) {
			checkBoot(req.Plan, ref, "{{"+text+bootReq.Template, boot, found)
		}
	}
}

// checkBoot checks a Boot that was rendered from source.
func checkBoot(plan *lifecycle.Plan, ref definitions.Ref, source string, boot profiles.Boot, found Findings) {
	warn := func(field, message string) {
		found.Fault(ref, ignition.Fault{Field: field, Message: message, Warning: true})
	}
	fetches := boot.Fetches("")
	boot.Warnings(warn)
	warnOfFetches(plan, boot, fetches, warn)
	if message, certain := plan.Profile.IdleInstaller(&boot); certain && boot.Kernel != "" {
		found.Fault(ref, ignition.Fault{Field: "boot.args", Message: message, Always: true, Holds: true})
	} else if message != "" && !certain {
		warn("boot.args", message)
	}
	if strings.Contains(source, "{{") && !strings.Contains(source, ".request") && found.Fetch != nil { // a trial makes the request up
		for _, f := range fetches {
			found.Fetch(ref, f)
		}
	}
}

// ExpectedSize returns about how large a plan's Ignition config is, without making it.
func (c Composer) ExpectedSize(plan *lifecycle.Plan) int {
	text, _ := c.Template(definitions.KindIgnition.Ref(plan.Profile.IgnitionID))
	return len(text)
}
