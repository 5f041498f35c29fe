package dhcp

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	// lookFor outlasts the three seconds for which dnsmasq tries an address.
	lookFor   = 5 * time.Second
	lookEvery = 30 * time.Second
	// rememberedFor is how long a refusal is shown, and how long another server counts after a client chose it.
	rememberedFor = 10 * time.Minute
	// maxChosen is far more than the replicas of one site.
	maxChosen = 16

	notLooked = "its pool opens once Pilotlight has looked for another DHCP server"
)

// rivals keeps a pool shut while another DHCP server answers in its subnet.
type rivals struct {
	mu sync.Mutex
	// looks has the latest of each interface, by name.
	looks map[string]look
	// chosen has the servers whose offers clients have taken, and refusals the latest of each, by subnet.
	chosen   map[netip.Prefix]map[netip.Addr]period
	refusals map[netip.Prefix]look
}

type look struct {
	at      time.Time
	problem string
}

type period struct{ first, last time.Time }

func besideProblem(server netip.Addr) string {
	return fmt.Sprintf("another DHCP server answers from %s, so only reservations and running leases are served; "+
		"stop it, or if it hands out other addresses than the pool, write beside_other_server: true", server)
}

// objection says why a subnet's pool is shut on a link, or returns "".
func (r *rivals) objection(v store.View, n *addressing.Network, l link) string {
	if n.Pool.Size() == 0 || n.BesideOtherServer {
		return ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, looked := r.looks[l.name]; l.isIn(n.Prefix) && !looked {
		return notLooked
	} else if l.isIn(n.Prefix) && last.problem != "" {
		return last.problem
	}
	// Beyond a relay there is no asking, but a client's request names the server that it has chosen.
	// A replica is given time to store its lease.
	for server, seen := range r.chosen[n.Prefix] {
		if v.Now.Sub(seen.first) > lookFor && v.Now.Sub(seen.last) < rememberedFor && !isReplica(v, server) {
			return besideProblem(server)
		}
	}
	return ""
}

func isReplica(v store.View, server netip.Addr) bool {
	if v.Addressing().Book.HasServer(server) {
		return true
	}
	replicas, _ := v.Replicas()
	return slices.ContainsFunc(replicas, func(r store.Replica) bool { return strings.HasPrefix(r.Name, server.String()+":") })
}

func (r *rivals) noteChosen(n *addressing.Network, server netip.Addr, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.chosen[n.Prefix] == nil || len(r.chosen[n.Prefix]) > maxChosen {
		r.chosen[n.Prefix] = map[netip.Addr]period{}
	}
	seen, known := r.chosen[n.Prefix][server]
	if seen.last = now; !known {
		seen.first = now
	}
	r.chosen[n.Prefix][server] = seen
}

// noteRefusal reports whether it is worth a line in the log.
func (r *rivals) noteRefusal(n *addressing.Network, why string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.refusals[n.Prefix]
	if since := time.Since(last.at); since < time.Second || since < time.Minute && last.problem == why {
		return false
	}
	r.refusals[n.Prefix] = look{time.Now(), why}
	return true
}

// watchRivals asks for offers on each link that has a pool, first at once and then from time to time.
func (s *Server) watchRivals(ctx context.Context, name string) {
	var last look
	for ticks := time.Tick(linkMaxAge / 4); ; {
		if !s.hasLonePool(name) {
			last = look{}
		} else if time.Since(last.at) > lookEvery {
			problem := s.lookForRival(ctx, name)
			if problem != last.problem && problem != "" && ctx.Err() == nil {
				s.cfg.Log.Warn("a DHCP pool is shut", "interface", name, "reason", problem)
			}
			last = look{time.Now(), problem}
		}
		s.rivals.mu.Lock()
		if s.rivals.looks[name] = last; last.at.IsZero() {
			delete(s.rivals.looks, name)
		}
		s.rivals.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (s *Server) hasLonePool(name string) bool {
	links, _ := s.links.current(time.Now()) // with none, nothing is served either
	for _, l := range links {
		if l.name == name && l.running {
			return slices.ContainsFunc(s.cfg.Leasing.Store.Snapshot().Site.Networks, func(n *addressing.Network) bool {
				return n.Pool.Size() > 0 && !n.BesideOtherServer && l.isIn(n.Prefix)
			})
		}
	}
	return false
}

func (s *Server) lookForRival(ctx context.Context, name string) string {
	ctx, cancel := context.WithTimeout(ctx, lookFor)
	defer cancel()
	offers, err := Probe(ctx, name, s.cfg.Leasing.Site)
	if err != nil {
		return fmt.Sprintf("Pilotlight cannot look for another DHCP server on %s (%v), so the pool is shut; "+
			"mend that, or write beside_other_server: true", name, err)
	}
	for _, offer := range offers {
		if offer.Address.IsValid() {
			return besideProblem(offer.Server)
		}
	}
	return ""
}

// planProbe shows a pool to a probe that is not a replica's, so that two installations find each other.
func (s *Server) planProbe(x exchange) func() {
	n, asker := x.who.Network, x.packet.GetOneOption(dhcpv4.OptionClientIdentifier)
	if n.Pool.Size() == 0 || bytes.Equal(asker, probeID(s.cfg.Leasing.Site)) {
		return nil
	}
	return func() { s.send(x, leaseReply(x, dhcpv4.MessageTypeOffer, n.Pool.First, n.Lease)) }
}

// Warnings says why pools are shut, and why a client has lately been offered no address.
func (s *Server) Warnings() (faults definitions.Faults) {
	links, _ := s.links.current(time.Now())
	s.cfg.Leasing.Store.Read(func(v store.View) {
		for _, n := range v.Snapshot.Site.Networks {
			var near link
			for _, l := range links {
				if l.isIn(n.Prefix) {
					near = l
				}
			}
			problems := []string{s.rivals.objection(v, n, near)}
			s.rivals.mu.Lock()
			if refusal := s.rivals.refusals[n.Prefix]; v.Now.Sub(refusal.at) < rememberedFor {
				problems = append(problems, "at "+refusal.at.UTC().Format(time.RFC3339)+" a client got no address: "+refusal.problem)
			}
			s.rivals.mu.Unlock()
			for _, problem := range problems {
				if problem != "" {
					faults = append(faults, definitions.Fault{Ref: definitions.KindSubnet.Ref(n.ID), Warning: true, Message: problem})
				}
			}
		}
	})
	return faults
}
