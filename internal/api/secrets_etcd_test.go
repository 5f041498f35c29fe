//go:build e2e

package api_test

import (
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func TestReplicasAgreeOnModesOwnersAndKeyedDigests(t *testing.T) {
	a := st.New(t, st.Cluster(1))
	a.UseEtcd(etcdtest.Start(t, "http").URL)
	a.Start()
	b := a.Replica(st.Cluster(1))
	b.Start()
	large := strings.Repeat("x", 1<<20) + "-----BEGIN PRIVATE KEY-----\n"
	want(t, a.API("PUT", "/blobs/"+st.Digest(large), large), 200)
	want(t, a.API("PUT", "/bundles/large", `{"files":[{"path":"/large","sha256":"`+st.Digest(large)+`"}]}`), 201)
	want(t, a.API("PUT", "/groups/two", `{"selector":{"mac":"`+st.MAC(2)+`"},"profile":"node","bundles":["large"],"metadata":{"hostname":"two"}}`), 201)
	want(t, a.API("PUT", "/assets/k?sha256="+st.Digest("k"), "k"), 200)

	reader := readOnly(t, a)
	want(t, b.API("GET", "/machines/two/files", "", reader...), 200, `"/large","want":"file 0600`)
	want(t, b.API("GET", "/bundles/large", "", reader...), 200, a.API("GET", "/bundles/large", "", reader...).Body, `"writer":"api"`)
	want(t, b.API("GET", "/assets/k", ""), 200, `"writer":"api"`)
	directory := decode[wire.List[wire.Replica]](t, a.API("GET", "/replicas", "")).Items[0].Directory
	for _, path := range []string{"/replicas", "/status"} {
		lacksAll(t, path, want(t, b.API("GET", path, "", reader...), 200).Body, directory)
	}
}
