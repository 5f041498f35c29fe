package peers

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/steplog"
)

const logRoute = "/peer/v1/log"

// ServeLogs gives the other replicas the logs that nodes have sent to this one.
func (p *Peers) ServeLogs(logs *steplog.Logs, next http.Handler) http.Handler {
	return p.Route(logRoute, func(w http.ResponseWriter, r *http.Request) {
		after, _ := strconv.ParseUint(r.FormValue("after"), 10, 64)
		_ = json.NewEncoder(w).Encode(logs.Read(groups.MAC(r.FormValue("mac")), after)) // the peer asks again
	}, next)
}

// LatestLog returns the latest of this replica's log of a machine and the others'. A replica that
// is down has nothing to add: its nodes move to another, and send their logs again.
func (p *Peers) LatestLog(ctx context.Context, own steplog.Log, mac groups.MAC, after uint64) steplog.Log {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	query, peers := url.Values{"mac": {string(mac)}, "after": {fmt.Sprint(after)}}, p.Store.Peers()
	logs := make([]steplog.Log, len(peers))
	var all sync.WaitGroup
	for i, peer := range peers {
		all.Go(func() {
			decode := func(body io.Reader) error { return json.NewDecoder(body).Decode(&logs[i]) }
			if err := p.Call(ctx, http.MethodGet, peer.TLSURL+logRoute+"?"+query.Encode(), decode); err != nil {
				p.Log.Debug("cannot ask a replica for a log", "replica", peer.Name, "error", err)
			}
		})
	}
	all.Wait()
	return slices.MaxFunc(append([]steplog.Log{own}, logs...), steplog.Log.Compare)
}
