package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/boot/web"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/catalog"
	"github.com/pilotlight-boot/pilotlight/store"
)

// What only a running server knows is stood in for.
const (
	sampleBootURL = "http://pilotlight.invalid:8080"
	sampleTLSURL  = "https://pilotlight.invalid:8443"
)

// rendered is all that one machine would be served.
type rendered struct {
	MAC       groups.MAC      `json:"mac,omitempty"`
	Group     string          `json:"group"`
	Profile   string          `json:"profile"`
	Bootstrap string          `json:"bootstrap,omitempty"`
	Release   groups.Release  `json:"release,omitempty"`
	Revision  string          `json:"revision,omitempty"`
	Script    string          `json:"ipxe,omitempty"`
	Ignition  json.RawMessage `json:"ignition,omitempty"`
	Sealed    json.RawMessage `json:"sealed,omitempty"`
}

func (a *app) render() *cobra.Command {
	var contents bool
	c := command("render DIR MAC [LABEL=VALUE...]", "Show what a machine would be served", func(_ context.Context, args []string) error {
		renderer := ignition.NewRenderer()
		snapshot, faults := catalog.Check(args[0], "", renderer)
		if err := faults.Err(); err != nil {
			return fmt.Errorf("%s cannot be served:\n%w", args[0], err)
		}
		labels, err := labelsOf(snapshot, args[1], args[2:])
		if err != nil {
			return err
		}
		plan := snapshot.Match(labels)
		if plan == nil {
			return fmt.Errorf("no group matches %s; add any other labels that the machine sends, like os=installed", labels)
		}
		r, err := renderPlan(renderer, snapshot, plan, labels, !contents)
		if err != nil {
			return err
		}
		return a.show(r, func() { a.printRendered(r, plan) })
	})
	c.Long = "Show what a machine would be served, with Ignition's data: URLs decoded. --json gives the configs as they are sent.\n" +
		"A group's id may stand for the MAC. The server's address, its authority and the machine's ticket are stand-ins."
	c.Flags().BoolVar(&contents, "show-contents", false, "show the contents of bundles, which may be secret")
	return takesFolder(a.printsData(c))
}

// labelsOf returns what a machine, named by address or by group, would send.
func labelsOf(snapshot *store.Snapshot, machine string, more []string) (groups.Labels, error) {
	query := url.Values{"mac": {machine}}
	if g := snapshot.Groups[machine]; g != nil {
		query, _ = url.ParseQuery(g.Labels().Query())
	} else if _, err := groups.ParseMAC(machine); err != nil {
		return nil, usagef("%q is neither a MAC address nor the id of a group", machine)
	}
	for _, pair := range more {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, usagef("%q is not a label; write it like os=installed", pair)
		}
		query.Set(key, value)
	}
	labels, err := groups.ParseLabels(query.Encode())
	if err != nil {
		return nil, usage{err}
	}
	if labels.MAC() != "" {
		labels = labels.WithMAC(snapshot.Index.Primary(labels.MAC()))
	}
	return labels, nil
}

func renderPlan(renderer *ignition.Renderer, snapshot *store.Snapshot, plan *lifecycle.Plan, labels groups.Labels, hide bool) (rendered, error) {
	profile := plan.Profile
	r := rendered{MAC: labels.MAC(), Group: plan.Group.ID, Profile: profile.ID, Bootstrap: plan.Group.Bootstrap}
	if plan.Managed() {
		r.Release, r.Revision = plan.Group.Policy(), plan.Manifest.Revision()
	}
	if profile.Boot.Kernel != "" {
		script, err := web.BootScript(profile, labels, sampleBootURL)
		if r.Script = string(script); err != nil {
			return r, err
		}
	}
	if profile.IgnitionID == "" && !plan.Managed() && !profile.ConfiguresInstaller() {
		return r, nil
	}
	request := ignition.Request{
		Plan: plan, Template: snapshot.Templates[store.Ref{Kind: store.KindIgnition, ID: profile.IgnitionID}],
		Labels: labels, RawQuery: labels.Query(), Attempt: 1, HideContents: hide,
		Server: ignition.Server{URL: sampleTLSURL, Authority: []byte("(the server's ca.crt)\n")},
	}
	config, err := renderer.Render(request)
	if r.Ignition = config.JSON; err == nil && config.Sealed {
		r.Sealed, err = ignition.Sealed(request, config.Version.Major, "(issued when the config is released)")
	}
	return r, err
}

func (a *app) printRendered(r rendered, plan *lifecycle.Plan) {
	a.fields("machine", string(r.MAC), "group", r.Group, "profile", r.Profile, "bootstrap", r.Bootstrap, "release", string(r.Release), "revision", r.Revision)
	section := func(title, text string) {
		if text != "" {
			a.printf("\n==> %s\n%s", title, text)
		}
	}
	section("/ipxe", r.Script)
	section("files on disk (kind, mode, owner, group, label, sha256, path)", string(plan.Manifest.Text()))
	section("/ignition", legible(r.Ignition))
	section("the sealed config", legible(r.Sealed))
}
