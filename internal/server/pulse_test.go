//go:build e2e

package server_test

import (
	"net/http"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestAReplicaThatIsRefusedByAReceiverKeepsItsTurn(t *testing.T) {
	t.Parallel()
	a := st.New(t, st.Cluster(1))
	a.UseEtcd(etcdtest.Start(t, "http").URL)
	r := newReceiver(t, a.Config.KeyPath)
	r.answer(http.StatusServiceUnavailable)
	a.Config.WebhookURLs = []string{r.url}
	a.Start()
	st.Must(t, a.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()))
	r.await(t, 2, 0)
	b := a.Replica(st.Cluster(1))
	b.Start()
	r.await(t, 7, 0) // the seventh comes after the time in which another would take over
	st.Contains(t, scrape(b), `result="retried"} 0`)
}
