// Package rehearsal walks a data directory's machines through a throwaway server on
// loopback. It needs no privilege, touches no real record, and runs no user's command.
package rehearsal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/server"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const maxParallel = 64

// Options say what to rehearse.
type Options struct {
	DataPath string
	// AgeIdentity may be empty, and stand-ins then take the place of the encrypted files.
	AgeIdentity string
	// AssetsPath may be empty, and every asset is then taken to be there.
	AssetsPath string
}

// Result says how far each machine and bootstrap came.
type Result struct {
	Machines   []Machine   `json:"machines"`
	Bootstraps []Bootstrap `json:"bootstraps"`
	// Unreached are the groups that no machine was served as.
	Unreached []string `json:"unreached,omitempty"`
	// Warnings are those that check gives.
	Warnings definitions.Faults `json:"warnings,omitempty"`
}

// Machine is the outcome for one machine. Way lists the steps that it took.
type Machine struct {
	MAC groups.MAC `json:"mac"`
	// MadeUp is true if it stands for the machines of a group that selects no address.
	MadeUp bool            `json:"made_up,omitempty"`
	Group  string          `json:"group,omitempty"`
	Stage  lifecycle.Stage `json:"stage"`
	Way    []string        `json:"way"`
	// Stuck says why it is not ready.
	Stuck string   `json:"stuck,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// Bootstrap is the final state of one gate.
type Bootstrap struct {
	ID      string              `json:"id"`
	State   lifecycle.GateState `json:"state"`
	Summary string              `json:"summary"`
}

// Run rehearses the data directory. Its error is about the directory or this host, never about a machine.
func Run(ctx context.Context, options Options) (result Result, err error) {
	dir := datadir.Dir{Path: options.DataPath, AgeIdentity: options.AgeIdentity, StandIns: true}
	snapshot, faults := catalog.Check(ctx, dir, "", ignition.NewRenderer())
	if err := faults.Err(); err != nil {
		return result, fmt.Errorf("%s cannot be served:\n%w", options.DataPath, err)
	}
	folder, err := os.MkdirTemp("", "pilotlight-rehearsal-")
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	config, err := prepare(folder, options, snapshot)
	if err != nil {
		return result, err
	}
	s, err := server.Open(ctx, config)
	if err != nil {
		return result, err
	}
	serving, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- s.Run(serving) }()
	defer func() {
		stop()
		err = errors.Join(err, <-stopped)
	}()

	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return result, err
	}
	defer conn.Close()
	images := catalog.NamedImages(snapshot)
	r := rehearsal{snapshot: snapshot, machines: simulate(snapshot, &sim.Network{
		DHCP: sim.NewSegment(conn, s.DHCPAddress), TFTPPort: s.TFTPAddress.Port(),
		Unchecked: func(digest string) bool { return images[digest].By != nil },
		Around: func(_ *sim.Machine, r *http.Request, send func(*http.Request) ([]byte, error)) ([]byte, error) {
			r.Header.Set(server.RehearsalHeader, s.RehearsalSecret)
			return send(r)
		},
	})}
	r.api, err = client.New(client.Config{URL: s.APIURL, StatePath: config.StatePath, Token: s.AdminToken})
	if err != nil {
		return result, err
	}
	r.advanceAll(ctx)
	return r.review(ctx, faults)
}

type rehearsal struct {
	snapshot *definitions.Snapshot
	machines []*simulated
	api      *client.Client
}

func (r *rehearsal) each(act func(*simulated) error) {
	var all errgroup.Group
	all.SetLimit(maxParallel)
	for _, a := range r.machines {
		if a.err == nil {
			all.Go(func() error {
				a.err = act(a)
				return nil
			})
		}
	}
	_ = all.Wait() // each keeps its own error
}

func (r *rehearsal) powerOn(ctx context.Context, a *simulated) error {
	needsApproval := func(p *lifecycle.Plan) bool { return p.Managed() && p.Group.Policy() == groups.ReleaseApproved }
	if slices.ContainsFunc(a.plans, needsApproval) {
		a.Notes = append(a.Notes, "it needs pilotlight approve, which the rehearsal gave")
		if _, err := r.api.Approve(ctx, string(a.mac), wire.Approve{Address: a.Address.String()}); err != nil {
			return err
		}
	}
	if err := a.PowerOn(ctx); err != nil {
		return err
	}
	return r.fitTPM(ctx, a)
}

// fitTPM gives a machine that needs one a stand-in, which is none that its group can have pinned.
func (r *rehearsal) fitTPM(ctx context.Context, a *simulated) error {
	i := slices.IndexFunc(a.plans, func(p *lifecycle.Plan) bool { return p.Group.Policy() == groups.ReleaseTPM })
	if i < 0 || !a.Managed() {
		return nil
	}
	a.TPM = sim.NewTPM()
	want := a.plans[i].Group.TPM
	if want.EK+want.CA != "" {
		a.Notes = append(a.Notes, "its TPM is a stand-in, so its group's tpm.ek and tpm.ca were not tried")
	}
	if want.EK == "" {
		return nil
	}
	_, refused := a.Advance(ctx) // which shows the server its labels
	if refused == nil {
		return errors.New("it was accepted with another TPM than its group's")
	}
	_, err := r.api.Approve(ctx, string(a.mac), wire.Approve{TPM: a.TPM.Hash()})
	return err
}

// advanceAll runs rounds until one changes nothing, so a gate that is still shut then could never open.
func (r *rehearsal) advanceAll(ctx context.Context) {
	r.each(func(a *simulated) error {
		err := r.powerOn(ctx, a)
		if err == nil || !strings.Contains(err.Error(), compose.BeforeTheGuard) {
			return err
		}
		a.Way, a.Notes = nil, []string{"its installer's config wipes storage, " +
			"so it needs pilotlight reprovision, which the rehearsal gave"}
		if _, err := r.api.Reprovision(ctx, a.MAC.String(), wire.Reprovision{}); err != nil {
			return err
		}
		return r.powerOn(ctx, a)
	})
	needed := func(p *lifecycle.Plan) bool { return p.Bootstrap.NeedsMembers() }
	for before, steps := -1, 0; steps != before; {
		r.each(func(a *simulated) (err error) {
			// A member that is ready may yet be asked for an output.
			if a.Managed() && (a.Stage != string(lifecycle.Ready) || slices.ContainsFunc(a.plans, needed)) {
				_, err = a.Advance(ctx)
			}
			return err
		})
		before, steps = steps, 0
		for _, a := range r.machines {
			steps += len(a.Way)
		}
	}
}

// statuses waits up to a second for sightings, which the server records asynchronously.
func (r *rehearsal) statuses(ctx context.Context) (map[groups.MAC]lifecycle.MachineStatus, error) {
	for deadline := time.Now().Add(time.Second); ; time.Sleep(25 * time.Millisecond) {
		all, err := r.api.Machines(ctx, client.MachineFilter{})
		byMAC := map[groups.MAC]lifecycle.MachineStatus{}
		for _, m := range all {
			byMAC[m.MAC] = m
		}
		behind := slices.ContainsFunc(r.machines, func(a *simulated) bool {
			return !a.Managed() && byMAC[a.mac].Stage != lifecycle.Ready
		})
		if err != nil || !behind || time.Now().After(deadline) {
			return byMAC, err
		}
	}
}

func (r *rehearsal) hasNoIgnition(profile string) bool {
	p := r.snapshot.Profiles[profile]
	return p != nil && p.IgnitionID == ""
}

func (r *rehearsal) review(ctx context.Context, warnings definitions.Faults) (Result, error) {
	result := Result{Machines: []Machine{}, Bootstraps: []Bootstrap{}, Warnings: warnings}
	statuses, err := r.statuses(ctx)
	if err != nil {
		return result, err
	}
	reached := map[string]bool{}
	for _, a := range r.machines {
		status := statuses[a.mac]
		m := Machine{MAC: a.mac, MadeUp: a.madeUp, Group: status.Group, Stage: status.Stage,
			Way: append([]string{}, a.Way...), Notes: slices.Compact(a.Notes)}
		switch {
		case a.err != nil:
			m.Stuck = cmp.Or(status.Problem, a.err.Error())
		case status.Stage != lifecycle.Ready && status.Revision == "" && r.hasNoIgnition(status.Profile):
			m.Stuck = cmp.Or(status.Problem, status.Waiting)
		case status.Stage != lifecycle.Ready && !slices.Contains(a.Way, "config"):
			m.Stuck = "its kernel's arguments name no config; " +
				"add ignition.config.url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp} to boot.args"
		case status.Stage != lifecycle.Ready && !a.Managed():
			m.Stuck = fmt.Sprintf("it never asks with the labels of group %q, which has its bundles; "+
				"check the config's URL in boot.args or in the installer", status.Group)
		case status.Stage != lifecycle.Ready:
			m.Stuck = cmp.Or(status.Problem, status.Waiting)
		case !a.Managed():
			m.Way = append(m.Way, string(lifecycle.Ready))
		}
		result.Machines = append(result.Machines, m)
		for _, query := range a.Queries {
			if labels, err := groups.ParseLabels(query); err == nil {
				if g := r.snapshot.Index.Match(labels); g != nil {
					reached[g.ID] = true
				}
			}
		}
	}
	result.Unreached = slices.DeleteFunc(r.snapshot.IDs(definitions.KindGroup), func(id string) bool {
		return reached[id] || onlyTakesInventory(r.snapshot.Plan(id))
	})
	status, err := r.api.Status(ctx)
	for _, b := range status.Bootstraps {
		result.Bootstraps = append(result.Bootstraps, Bootstrap{b.ID, b.State, b.Summary})
	}
	return result, err
}
