// Package metrics serves /metrics. No label names a machine, or takes its value from a request.
package metrics

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pilotlight-boot/pilotlight/boot/dhcp"
	"github.com/pilotlight-boot/pilotlight/boot/tftp"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/effects"
	"github.com/pilotlight-boot/pilotlight/store"
)

const prefix = "pilotlight_"

// Metrics counts what the listeners do. Everything else is read at each scrape.
type Metrics struct {
	registry                                 *prometheus.Registry
	dhcp, leases, tftp, http, grpc, webhooks *prometheus.CounterVec
	httpSeconds                              *prometheus.HistogramVec
	// failing has the webhook receivers whose latest try failed.
	failing sync.Map
}

// New returns the metrics of one server.
func New(s *store.Store, c *catalog.Catalog, version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(state{s, c, version})
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	m := &Metrics{
		registry: registry,
		dhcp:     counter("dhcp_requests_total", "Requests from boot clients, by what was offered.", "outcome"),
		leases:   counter("dhcp_replies_total", "Replies about addresses, under --dhcp.", "type"),
		tftp:     counter("tftp_transfers_total", "TFTP requests, by how they ended.", "outcome"),
		http:     counter("http_requests_total", "HTTP requests on all three listeners.", "listener", "route", "code"),
		grpc:     counter("grpc_requests_total", "Requests to Matchbox's gRPC API.", "method", "code"),
		webhooks: counter("webhook_tries_total", "Tries at sending a webhook.", "result"),
		httpSeconds: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
			Name:    prefix + "http_request_duration_seconds",
			Help:    "The time to answer, including that for which a report or a wait was blocked.",
			Buckets: []float64{.001, .01, .1, 1, 10, 60},
		}, []string{"listener", "route"}),
	}
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: prefix + "webhook_receivers_failing", Help: "Receivers whose messages wait, as the latest try failed.",
	}, m.countFailing)
	// A counter that first appears at 1 shows no increase.
	for _, outcome := range []dhcp.Outcome{dhcp.OfferedLoader, dhcp.OfferedScript, dhcp.NotAdmitted, dhcp.NoOffer} {
		m.dhcp.WithLabelValues(string(outcome))
	}
	for _, kind := range []string{"offer", "ack", "nak"} {
		m.leases.WithLabelValues(kind)
	}
	for _, outcome := range []tftp.Outcome{tftp.Sent, tftp.Failed} {
		m.tftp.WithLabelValues(string(outcome))
	}
	for _, result := range []effects.Result{effects.Delivered, effects.Retried, effects.Dropped} {
		m.webhooks.WithLabelValues(string(result))
	}
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// DHCP counts a boot client's request.
func (m *Metrics) DHCP(outcome dhcp.Outcome) { m.dhcp.WithLabelValues(string(outcome)).Inc() }

// Lease counts a reply about an address.
func (m *Metrics) Lease(kind dhcpv4.MessageType) {
	m.leases.WithLabelValues(strings.ToLower(kind.String())).Inc()
}

// TFTP counts a transfer.
func (m *Metrics) TFTP(outcome tftp.Outcome) { m.tftp.WithLabelValues(string(outcome)).Inc() }

// GRPC counts a call.
func (m *Metrics) GRPC(method, code string) { m.grpc.WithLabelValues(method, code).Inc() }

// Webhook counts a try, and notes whether its receiver is failing.
func (m *Metrics) Webhook(p effects.Progress) {
	if p.Result != "" {
		m.webhooks.WithLabelValues(string(p.Result)).Inc()
	}
	if p.Result == effects.Retried {
		m.failing.Store(p.Receiver, true)
	} else {
		m.failing.Delete(p.Receiver)
	}
}

func (m *Metrics) countFailing() (n float64) {
	for range m.failing.Range {
		n++
	}
	return n
}

// HTTP counts a request. The route is the pattern that it matched, if any.
func (m *Metrics) HTTP(listener, route string, status int, took time.Duration) {
	m.http.WithLabelValues(listener, route, strconv.Itoa(status)).Inc()
	m.httpSeconds.WithLabelValues(listener, route).Observe(took.Seconds())
}
