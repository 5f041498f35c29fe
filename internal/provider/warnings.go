package provider

import (
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// trials renders each planned profile, and then each group that names one, so that
// a plan shows the warnings that check would. It needs no server.
type trials struct {
	mu       sync.Mutex
	renderer *ignition.Renderer
	planned  map[string]*definitions.Snapshot // by profile
	shown    map[definitions.Fault]bool
}

func newTrials() *trials {
	return &trials{
		renderer: ignition.NewRenderer(), planned: map[string]*definitions.Snapshot{}, shown: map[definitions.Fault]bool{},
	}
}

// tryProfile takes a profile's draft, whose own object comes first.
func (t *trials) tryProfile(d draft, diags *diag.Diagnostics) {
	if len(d.objects) == 0 {
		return
	}
	set, id := definitions.Set{}, d.objects[0].Ref().ID
	set.Add(d.objects...)
	snapshot, _ := definitions.NewSnapshot(set, definitions.Options{}) // what it lacks may be on the server
	t.mu.Lock()
	t.planned[id] = snapshot
	t.mu.Unlock()
	t.tryGroup(&groups.Group{Profile: id}, diags)
}

// tryGroup leaves faults to the server, which has the templates and bundles that a plan may not.
func (t *trials) tryGroup(g *groups.Group, diags *diag.Diagnostics) {
	t.mu.Lock()
	defer t.mu.Unlock()
	snapshot := t.planned[g.Profile]
	if snapshot == nil {
		return
	}
	plan := &lifecycle.Plan{Group: g, Profile: snapshot.Profiles[g.Profile]}
	if g.Bootstrap != "" {
		plan.Bootstrap = &lifecycle.Bootstrap{ID: g.Bootstrap}
	}
	compose.New(t.renderer, snapshot).Check(ignition.Request{Plan: plan}, compose.Findings{
		Fault: func(ref definitions.Ref, f ignition.Fault) {
			warning := definitions.Fault{Ref: ref, Line: f.Line, Field: f.Field, Message: f.Message, Warning: true}
			if f.Warning && !t.shown[warning] {
				t.shown[warning] = true
				diags.AddWarning("Check "+ref.String(), warning.String())
			}
		},
	})
}
