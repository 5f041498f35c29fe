// Package explain says which group a machine gets and why, and what it would be
// served, without sending or recording anything.
package explain

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Question is one machine's request, as an operator describes it.
type Question struct {
	snapshot *definitions.Snapshot
	labels   groups.Labels
	query    string
}

// Ask returns the question for a machine, named by address or by group, with more labels as KEY=VALUE.
func Ask(snapshot *definitions.Snapshot, machine string, more []string) (Question, error) {
	query := url.Values{"mac": {machine}}
	if g := snapshot.Group(machine); g != nil {
		query, _ = url.ParseQuery(g.Labels().Query())
	} else if _, err := groups.ParseMAC(machine); err != nil {
		return Question{}, fmt.Errorf("%q is neither a MAC address nor the id of a group", machine)
	}
	for _, pair := range more {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return Question{}, fmt.Errorf("%q is not a label; write it like os=installed", pair)
		}
		query.Set(key, value)
	}
	labels, err := groups.ParseLabels(query.Encode())
	if labels.MAC() != "" {
		labels = labels.WithMAC(snapshot.Index.Primary(labels.MAC()))
		query.Set("mac", string(labels.MAC()))
	}
	return Question{snapshot, labels, query.Encode()}, err
}

// Labels returns the labels that the machine is matched by.
func (q Question) Labels() groups.Labels { return q.labels }

// Preview renders each route that the machine's profile has.
func (q Question) Preview(renderer *ignition.Renderer, showContents bool) wire.Preview {
	chosen, p := q.snapshot.Select(q.labels), wire.Preview{MAC: q.labels.MAC()}
	if g := chosen.Group; g != nil {
		p.Group, p.Profile, p.Bootstrap = g.ID, g.Profile, g.Bootstrap
		if q.snapshot.Source != nil {
			p.Source = q.snapshot.Source(definitions.KindGroup.Ref(g.ID))
		}
	}
	if chosen.Hold != "" {
		p.Problems = []string{chosen.Hold}
	}
	plan := chosen.Plan
	if plan == nil {
		return p
	}
	if plan.Managed() {
		p.Release, p.Revision, p.Files = plan.Group.Policy(), plan.Manifest.Revision(), string(plan.Manifest.Text())
	}
	composer, profile := compose.New(renderer, q.snapshot), plan.Profile
	request := ignition.Request{Plan: plan, Labels: q.labels, RawQuery: q.query, HideContents: !showContents}
	request.Static = compose.StaticOf(q.snapshot, q.labels, nil)
	request.Server = ignition.Server{BootURL: "http://pilotlight.invalid:8080", URL: "https://pilotlight.invalid:8443",
		Authority: []byte("(the server's ca.crt)\n")}
	served := func(body []byte, err error) string {
		if err != nil {
			p.Problems = append(p.Problems, err.Error())
		}
		return string(body)
	}
	script := func(loader compose.Loader) string {
		script, err := composer.Script(request, loader)
		return served(script.Body, err)
	}
	if profile.Boot.Kernel != "" || profile.IPXEID != "" {
		p.Script = script(compose.IPXE)
	}
	if profile.SecureBoot && profile.Boot.Kernel != "" {
		p.GRUB = script(compose.SignedGRUB)
	}
	if profile.Install != nil && !profile.InventoryOnly() {
		p.Disk = plan.Disk().String()
	}
	if profile.InstallsOwnConfig() {
		p.Installer = []byte(served(ignition.Live(request)))
	}
	if profile.IgnitionID != "" || plan.Managed() || profile.ConfiguresInstaller() {
		config, err := composer.Config(request)
		p.Ignition = []byte(served(config.JSON, err))
		if config.Sealed {
			p.Sealed = []byte(served(ignition.Unsealed(request, config.Version.Major, "(issued when the config is released)")))
		}
	}
	if profile.GenericID != "" {
		p.Generic = served(composer.Text(request, definitions.KindGeneric))
	}
	if profile.CloudID != "" {
		p.Cloud = served(composer.Text(request, definitions.KindCloud))
	}
	return p
}
