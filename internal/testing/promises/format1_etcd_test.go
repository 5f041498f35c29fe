//go:build e2e

package promises_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/store"
)

func TestAFormat1JournalOpensWhole(t *testing.T) {
	etcd := etcdtest.Start(t, "http")
	var stored map[string][]byte
	st.Must(t, json.Unmarshal([]byte(format1File(t, "etcd.json")), &stored))
	client := etcd.Client(clientv3.Config{})
	for key, value := range stored {
		_, err := client.Put(t.Context(), key, string(value))
		st.Must(t, err)
	}
	replica, err := store.OpenReplica(t.Context(), filepath.Join(t.TempDir(), "db"),
		store.Etcd{Endpoints: []string{etcd.URL}, Prefix: "/pilotlight", Key: make([]byte, 32)}, store.Replica{Name: "new"}, slog.New(slog.DiscardHandler))
	st.Must(t, err)
	if peers := replica.Peers(); len(peers) != 1 || peers[0].TLSURL != "https://192.0.2.1:8443" {
		t.Errorf("the other replicas are %+v", peers)
	}
	var records bytes.Buffer
	st.Must(t, replica.Dump(&records))
	st.Must(t, replica.Close())
	s := format1Server(t)
	st.Must(t, store.Restore(filepath.Join(s.Config.StatePath, "pilotlight.db"), &records))
	s.Start()
	expectFormat1(t, s)
}
