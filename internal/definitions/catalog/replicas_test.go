//go:build e2e

package catalog_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func holdingReplicas(t *testing.T, files st.Files) (a, b *st.Server) {
	t.Helper()
	etcd := etcdtest.Start(t, "http") // first, so that it stops last
	a = newHolding(t, files)
	a.UseEtcd(etcd.URL)
	a.Start()
	b = a.Replica(files)
	b.Config.RPCHold = time.Hour
	b.Start()
	return a, b
}

func forget(t *testing.T, asked, gone *st.Server) {
	t.Helper()
	st.Must(t, asked.Client().ForgetReplica(t.Context(), strings.TrimPrefix(gone.TLSURL, "https://")))
}

func TestEveryReplicaHolds(t *testing.T) {
	t.Parallel()
	a, b := holdingReplicas(t, besideACatchAll(1))
	write(t, a, http.MethodPut, "/groups/"+groupID(2), apiGroup(2))
	write(t, a, http.MethodDelete, "/groups/"+groupID(2), "")
	awaitHold(t, b, script(2), "was deleted through the API")
	remove(t, a, groupFile(1))
	remove(t, b, groupFile(1))
	awaitHold(t, a, script(1), "no longer in the data directory")
	awaitHold(t, b, script(1), "no longer in the data directory")
	for n := 1; n <= 2; n++ {
		st.Must(t, b.Client().Unhold(t.Context(), groupID(n)))
		awaitKernel(t, a, script(n), "rest")
	}
}

func TestAReplicaThatTakesOverWithAnOldDirectoryHolds(t *testing.T) {
	t.Parallel()
	a, b := holdingReplicas(t, besideACatchAll(1))
	b.Stop()
	st.Write(t, a.Config.DataPath, st.Files{groupFile(2): st.Group(2, "")})
	awaitKernel(t, a, script(2), "own")
	b.Start()
	a.Stop()
	forget(t, b, a)
	awaitHold(t, b, script(2), "no longer in the data directory")
}

func TestEmptyingOneReplicasDirectoryStopsNone(t *testing.T) {
	t.Parallel()
	a, b := holdingReplicas(t, besideACatchAll(2))
	bothServeUntil := func(text string) {
		t.Helper()
		st.Eventually(t, "the status to say "+text, func() bool {
			said := strings.Contains(statusOf(a), text)
			for _, s := range []*st.Server{a, b} {
				if reply := s.Get(script(1)); !strings.Contains(reply.Body, "invalid/own") {
					t.Fatalf("the machine got %d: %s", reply.Status, reply.Body)
				}
			}
			return said
		})
	}
	remove(t, a, groupFile(1)) // as far as a stalled rm -r has come
	bothServeUntil("replicas forget")
	remove(t, a, "groups", "profiles")
	bothServeUntil("groups/NONE")

	// The last replica needs no other to agree.
	st.Write(t, a.Config.DataPath, besideACatchAll(1))
	bothServeUntil("replicas forget")
	b.Stop()
	forget(t, a, b)
	awaitHold(t, a, script(2))
}
