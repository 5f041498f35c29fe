package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// state reads the records at each scrape, so that no gauge can drift from them.
type state struct {
	store   *store.Store
	catalog *catalog.Catalog
	version string
}

// Describe leaves the collector unchecked, as its series come and go.
func (state) Describe(chan<- *prometheus.Desc) {}

// scrape sends samples. Labels are names and values in turn.
type scrape chan<- prometheus.Metric

func (out scrape) send(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	constant := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		constant[labels[i]] = labels[i+1]
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, constant), kind, value)
}

func (out scrape) gauge(name, help string, value int, labels ...string) {
	out.send(prometheus.GaugeValue, name, help, float64(value), labels...)
}

func (out scrape) counter(name, help string, value uint64) {
	out.send(prometheus.CounterValue, name, help, float64(value))
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (s state) Collect(to chan<- prometheus.Metric) {
	var machines []lifecycle.MachineStatus
	var bootstraps []lifecycle.BootstrapStatus
	var rollouts []lifecycle.RolloutStatus
	s.store.ReadFleet(func(v store.View) {
		machines, bootstraps, rollouts = v.Machines(v.MACs()...), v.Bootstraps(), v.Rollouts()
	})
	out := scrape(to)
	out.gauge("build_info", "The version that is running.", 1, "version", s.version)
	out.fleet(wire.CountMachines(machines))
	out.gates(bootstraps)
	out.rollouts(rollouts)
	out.health(s.store.Health())
	errors, warnings := s.catalog.Faults()
	out.gauge("definition_errors", "Faults that keep the data directory from being loaded.", len(errors))
	out.gauge("definition_warnings", "Warnings about the definitions that are being served.", len(warnings))
}

func (out scrape) fleet(counts wire.Counts) {
	for _, stage := range lifecycle.Stages() {
		out.gauge("machines", "Machines at each stage.", counts.Stages[stage], "stage", string(stage))
	}
	out.gauge("machines_with_problem", "Machines that have a problem.", counts.Problems)
	out.gauge("machines_unapproved", "Machines whose claim waits for approval.", counts.Unapproved)
	for _, health := range lifecycle.Healths() {
		out.gauge("machines_health", "Machines with each health.", counts.Health[health], "health", string(health))
	}
	out.gauge("machines_behind", "Machines whose bundles have changed since they were laid out.", counts.Behind)
	out.gauge("machines_outdated", "Machines whose kernel, images or config have changed since.", counts.Outdated)
}

func (out scrape) rollouts(all []lifecycle.RolloutStatus) {
	for _, r := range all {
		for _, state := range lifecycle.RolloutStates() {
			out.gauge("rollout_state", "1 for the state that a rollout is in.", oneIf(r.State == state),
				"rollout", r.Key(), "state", string(state))
		}
		out.gauge("rollout_machines", "The machines that it takes.", r.Total, "rollout", r.Key())
		out.gauge("rollout_machines_updated", "Those that it has updated.", r.Updated, "rollout", r.Key())
		out.gauge("rollout_problem", "1 while it has stopped or is held up.", oneIf(r.Problem != ""), "rollout", r.Key())
	}
}

func (out scrape) gates(bootstraps []lifecycle.BootstrapStatus) {
	states := []lifecycle.GateState{
		lifecycle.GateWaiting, lifecycle.GateRunning, lifecycle.GateSucceeded, lifecycle.GateReady,
	}
	for _, b := range bootstraps {
		for _, state := range states {
			out.gauge("bootstrap_state", "1 for the state that a bootstrap is in.", oneIf(b.State == state),
				"bootstrap", b.ID, "state", string(state))
		}
		out.gauge("bootstrap_members_required", "The members that open its gate.", b.Required, "bootstrap", b.ID)
		out.gauge("bootstrap_members_confirmed", "The members that count towards that.", b.Confirmed, "bootstrap", b.ID)
		out.gauge("bootstrap_members_ready", "The members that have passed its probe.", b.Ready, "bootstrap", b.ID)
		out.gauge("bootstrap_members_up", "The ready members whose health is up.", countUp(b.Members), "bootstrap", b.ID)
		out.gauge("bootstrap_min_ready", "Its min_ready, or 0.", b.MinReady, "bootstrap", b.ID)
	}
}

func countUp(members []lifecycle.Member) (up int) {
	for _, m := range members {
		up += oneIf(m.Missing == "" && m.Stage == lifecycle.Ready && m.Health == lifecycle.Up)
	}
	return up
}

func (out scrape) health(h store.Health) {
	out.gauge("ready", "1 while /readyz answers 200.", oneIf(h.Err == nil))
	out.gauge("store_queued_transactions", "Transactions that wait for the writer.", h.Queued)
	out.gauge("store_size_bytes", "The size of the database.", int(h.Bytes))
	out.counter("store_commit_failures_total", "Commits that did not become durable.", h.Failures)
	out.counter("store_conflicts_total", "Batches decided again because another replica wrote first.", h.Conflicts)
	out.counter("store_dropped_sightings_total", "Sightings that were not recorded, under a flood.", h.Dropped)
	const help = "The time to make a batch of transactions durable."
	out <- prometheus.MustNewConstSummary(prometheus.NewDesc(prefix+"store_commit_duration_seconds", help, nil, nil),
		h.Commits, h.CommitTime.Seconds(), nil)
}
