package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// pollEvery is how often a wait checks for what no event announces: another member's progress, or a silent machine.
const pollEvery = time.Second

func (s *server) addMachines() {
	route(s, "GET /machines", "list-machines", "List the machines that are declared or have been seen", s.listMachines)
	route(s, "GET /fleet", "get-fleet", "Count and search the machines, with problems first", s.fleet)
	route(s, "GET /machines/{machine}", "get-machine", "Read one machine", s.getMachine)
	route(s, "GET /machines/{machine}/files", "list-files", "List a machine's expected and measured files", s.listFiles)
	route(s, "GET /machines/{machine}/log", "get-log", "Read the end of a machine's log, without secrets", s.machineLog)
	route(s, "GET /machines/{machine}/explain", "explain", "Explain what a machine would be served, and why", s.explain)
	route(s, "GET /machines/{machine}/wait", "wait", "Wait for one attempt of one machine to reach a stage", s.wait)
	route(s, "POST /machines/{machine}/approve", "approve", "Release a machine's secrets to an address or a TPM",
		s.approve)
	route(s, "POST /machines/{machine}/reprovision", "reprovision", "Start a machine's next attempt", s.reprovision)
	route(s, "POST /reprovision", "reprovision-all", "Reprovision several machines, all or none", s.reprovisionAll)
	route(s, "POST /reprovision/cancel", "cancel-reprovisions", "Undo reprovisions that are not acted on, all or none",
		s.cancelReprovisions)
	route(s, "POST /machines/{machine}/forget", "forget", "Remove a machine's record, and revoke its key", s.forget)
	route(s, "POST /machines/{machine}/replace", "replace", "Move a machine's record to a new mainboard", s.replace)
}

// Named is the machine in a route. It is exported because huma ignores unexported embedded structs.
type Named struct {
	Machine string `path:"machine" doc:"A MAC address, or the id of a group that selects one."`
}

type machineReply = reply[lifecycle.MachineStatus]
type machinesReply = reply[wire.List[lifecycle.MachineStatus]]

// resolve returns the MAC that a name stands for. It refuses an ambiguous name, as the action may wipe a disk.
func resolve(v lifecycle.View, snapshot *definitions.Snapshot, name string) (groups.MAC, error) {
	mac, err := groups.ParseMAC(name)
	mac = snapshot.Index.Primary(mac)
	g := snapshot.Group(name)
	switch {
	case g == nil && err != nil:
		return "", definitions.NotFound.Refusef("%q is neither a MAC address nor the id of a group", name)
	case g == nil:
		return mac, nil
	}
	selected := cmp.Or(g.Labels().MAC(), v.BoundTo(snapshot.Plan(name)))
	switch {
	case err == nil && selected != "" && selected != mac && name != string(mac):
		return "", invalid("machine", fmt.Errorf("%q is both the address %s and a group that selects %s; "+
			"write the one that you mean", name, mac, selected))
	case err != nil && selected == "" && snapshot.Plan(name).Identity() != "":
		return "", invalid("machine", fmt.Errorf("no machine has claimed group %q yet; give a MAC address", name))
	case err != nil && selected == "":
		return "", invalid("machine", fmt.Errorf("group %q does not select a single machine; give a MAC address", name))
	}
	return cmp.Or(mac, selected), nil
}

func resolveKnown(v store.View, name string) (groups.MAC, error) {
	mac, err := resolve(v.View, v.Snapshot, name)
	if err == nil && (v.Record(mac) == nil || v.Record(mac).IsBlank()) && len(v.Snapshot.Naming(mac)) == 0 {
		err = definitions.NotFound.Refusef("%s has never been seen, and no group names it", mac)
	}
	return mac, err
}

func (s *server) listMachines(_ context.Context, in *struct {
	Stage     string `query:"stage" doc:"Only the machines at this stage."`
	Group     string `query:"group" doc:"Only the machines of this group."`
	Bootstrap string `query:"bootstrap" doc:"Only the members of this bootstrap."`
	Health    string `query:"health" enum:"up,silent,failing,unknown" doc:"Only the machines with this health."`
}) (*machinesReply, error) {
	if _, err := lifecycle.ParseStage(in.Stage); in.Stage != "" && err != nil {
		return nil, invalid("stage", err)
	}
	var machines []lifecycle.MachineStatus
	s.Store.ReadFleet(func(v store.View) { machines = v.Machines(v.MACs()...) })
	differs := func(want, got string) bool { return want != "" && want != got }
	return list(slices.DeleteFunc(machines, func(m lifecycle.MachineStatus) bool {
		return differs(in.Stage, string(m.Stage)) || differs(in.Group, m.Group) || differs(in.Bootstrap, m.Bootstrap) ||
			differs(in.Health, string(m.Health))
	}))
}

func (s *server) getMachine(_ context.Context, in *Named) (out *machineReply, err error) {
	s.Store.Read(func(v store.View) {
		var mac groups.MAC
		if mac, err = resolveKnown(v, in.Machine); err == nil {
			out = &machineReply{v.Machines(mac)[0]}
		}
	})
	return out, err
}

func (s *server) listFiles(_ context.Context, in *Named) (out *reply[wire.List[lifecycle.FileStatus]], err error) {
	s.Store.Read(func(v store.View) {
		var mac groups.MAC
		mac, err = resolve(v.View, v.Snapshot, in.Machine)
		if err == nil {
			out, err = list(v.Files(mac))
		}
	})
	return out, err
}

func (s *server) wait(ctx context.Context, in *struct {
	Named
	For     string `query:"for" default:"ready" doc:"The stage to wait for."`
	Healthy bool   `query:"healthy" doc:"Also wait until the machine is up."`
	Attempt int    `query:"attempt" minimum:"0" doc:"The attempt that has to reach it. By default, the one in progress when the request arrives."`
	Seen    string `query:"seen" doc:"The cursor of the last answer. With it, the answer comes as soon as the machine's state differs."`
	Hold    int    `query:"hold" default:"30" minimum:"0" maximum:"3600" doc:"The longest to wait before answering, in seconds."`
}) (*reply[wire.Progress], error) {
	goal, err := lifecycle.ParseStage(in.For)
	if err != nil {
		return nil, invalid("for", err)
	}
	var mac groups.MAC
	s.Store.Read(func(v store.View) { mac, err = resolve(v.View, v.Snapshot, in.Machine) })
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(in.Hold)*time.Second)
	defer cancel()
	for attempt := in.Attempt; ; {
		var machine lifecycle.MachineStatus
		var version store.Version
		var key groups.MAC
		var healthy bool
		s.Store.Read(func(v store.View) {
			machine, version, key, healthy = v.Machines(mac)[0], v.Version, v.Key(mac), v.Healthy(mac)
		})
		attempt = cmp.Or(attempt, machine.Attempt)
		p := progress(machine, attempt, goal)
		p.Reached = p.Reached && (healthy || !in.Healthy)
		changed := in.Seen != "" && in.Seen != p.Cursor
		if p.Reached || p.Superseded || changed || ctx.Err() != nil || errors.Is(s.Store.Health().Err, store.ErrNoQuorum) {
			return replyWith(p, nil)
		}
		pause, stop := context.WithTimeout(ctx, pollEvery)
		s.Store.Wait(pause, version, store.MachineTopic(key), store.DefinitionsTopic)
		stop()
	}
}

func progress(m lifecycle.MachineStatus, attempt int, goal lifecycle.Stage) wire.Progress {
	hash := fnv.New64a()
	_, _ = fmt.Fprintln(hash, m.Attempt, m.Stage, m.Health, m.Waiting, m.Problem)
	return wire.Progress{
		Reached: m.Attempt == attempt && m.Stage.Reached(goal), Superseded: m.Attempt > attempt,
		Machine: m, Cursor: fmt.Sprintf("%x", hash.Sum64()),
	}
}
