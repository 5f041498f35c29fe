package peers

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/pilotlight-boot/pilotlight/store"
)

const heardRoute = "/peer/v1/heard"

// ServeHeard tells the other replicas of the reports that this one has not put in the journal.
func (p *Peers) ServeHeard(next http.Handler) http.Handler {
	return p.Route(heardRoute, func(w http.ResponseWriter, r *http.Request) {
		within, err := time.ParseDuration(r.FormValue("within"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(p.Store.HeardWithin(within, r.FormValue("replica"))) // the peer asks again
	}, next)
}

// FetchHeard asks the other replicas for those reports, in the name of this one, until ctx ends.
func (p *Peers) FetchHeard(ctx context.Context, self string) {
	// These calls are frequent, and time out soon on a dead connection, so they alone keep theirs.
	pooled := *p
	pooled.transport = p.transport.Clone()
	pooled.transport.DisableKeepAlives = false
	defer pooled.transport.CloseIdleConnections()
	had := map[string]*time.Time{} // until when it has each one's
	var reached sync.Map           // the names of those that answered last time
	for ticks := time.Tick(store.ShareEvery); ctx.Err() == nil; {
		var all sync.WaitGroup
		for _, peer := range p.Store.Peers() {
			if had[peer.Name] == nil {
				had[peer.Name] = new(time.Now().Add(-time.Hour))
			}
			since := had[peer.Name]
			all.Go(func() {
				err := pooled.fetchHeard(ctx, self, peer, since)
				if err == nil {
					reached.Store(peer.Name, true)
					return
				}
				// A replica that is not asked puts its reports in the journal. If it has died, its last few are lost.
				if _, wasReached := reached.LoadAndDelete(peer.Name); wasReached {
					p.Store.MayHaveMissed()
				}
				p.Log.Debug("cannot ask a replica what it has heard", "replica", peer.Name, "error", err)
			})
		}
		all.Wait()
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
}

func (p *Peers) fetchHeard(ctx context.Context, self string, peer store.Replica, since *time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	asked := time.Now()
	query := url.Values{"replica": {self}, "within": {(asked.Sub(*since) + dialTimeout).String()}}
	var ages store.Ages
	err := p.Call(ctx, http.MethodGet, peer.TLSURL+heardRoute+"?"+query.Encode(), func(body io.Reader) error {
		return json.NewDecoder(body).Decode(&ages)
	})
	if err == nil {
		err = p.Store.HeardElsewhere(ages, asked)
	}
	if err == nil {
		*since = asked
	}
	return err
}
