//go:build e2e

package cli_test

import (
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestEveryKindReachesAnotherReplica(t *testing.T) {
	etcd := etcdtest.Start(t, "http") // first, so that it stops last
	a := st.New(t, nil)
	a.UseEtcd(etcd.URL)
	a.Start()
	b := a.Replica(nil)
	b.Start()
	at(t, a).run("apply "+folder(t, oneOfEachKind()), 0)
	if got, want := showEachKind(at(t, b), "API (apply)"), showEachKind(at(t, a), "API (apply)"); got != want {
		t.Errorf("one replica shows\n%s\nand the other\n%s", want, got)
	}
}
