//go:build linux

package server_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poseidon/matchbox/matchbox/client"
	pb "github.com/poseidon/matchbox/matchbox/server/serverpb"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestStartsAsMatchboxsUnitStartsIt(t *testing.T) {
	s, host := st.New(t, st.Cluster(1)), ownLoopback()
	st.Write(t, s.Config.AssetsPath, st.Files{"kernel": "k"})
	p := &process{t: t, host: host, args: []string{"matchbox", "-address=" + host + ":18080", "-log-level", "fatal", "-web-ssl=false", "-assets-path="}, env: []string{
		"MATCHBOX_ADDRESS=the flag wins", "MATCHBOX_DATA_PATH=" + s.Config.DataPath, "MATCHBOX_ASSETS_PATH=" + s.Config.AssetsPath, "MATCHBOX_RPC_ADDRESS=",
		"PILOTLIGHT_API_ADDRESS=" + host + ":18090", "XDG_STATE_HOME=" + t.TempDir(),
	}}
	t.Cleanup(p.kill)
	s.BootURL = "http://" + host + ":18080"
	for range 2 { // the second start finds the state folder in the data directory
		p.start()
		for path, want := range map[string]string{"/": "matchbox\n", "/ipxe?mac=" + st.MAC(1): "images.invalid"} {
			st.Contains(t, s.Get(path).Body, want)
		}
		if got := s.Get("/assets/kernel"); got.Status != http.StatusNotFound {
			t.Errorf("with assets turned off, one is served with %d", got.Status)
		}
		p.kill()
	}
	if info, err := os.Stat(filepath.Join(s.Config.DataPath, ".pilotlight")); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the state folder is %v: %v", info, err)
	}
}

func TestKillDuringAWriteLeavesAWholeConfig(t *testing.T) {
	config := func(n int64) string {
		return fmt.Sprintf(`{"ignition":{"version":"3.4.0"},"passwd":{"users":[{"name":"u%d","gecos":%q}]}}`, n, strings.Repeat("x", 1<<18))
	}
	s, address := st.New(t, nil), ownLoopback()+":18081"
	own, who := s.EnableRPC()
	p := newProcess(t, s, "--rpc-address", address, "--cert-file", own.CertFile, "--key-file", own.KeyFile, "--ca-file", who.CertFile)
	for _, put := range [][2]string{{"/templates/ignition/a.ign", fmt.Sprintf(`{"content":%q}`, config(0))}, {"/profiles/p", `{"ignition_id":"a.ign"}`}, {"/groups/g", `{"profile":"p"}`}} {
		if reply := s.API(http.MethodPut, put[0], put[1]); reply.Status/100 != 2 {
			t.Fatal(reply.Body)
		}
	}
	var acknowledged atomic.Int64
	for range *kills / 2 {
		rpc, err := client.New(&client.Config{
			Endpoints: []string{address}, DialTimeout: time.Minute,
			TLS: &tls.Config{RootCAs: own.Roots, ServerName: "127.0.0.1", Certificates: []tls.Certificate{who.Pair}},
		})
		st.Must(t, err)
		from, stopped := acknowledged.Load(), make(chan struct{})
		go func() {
			defer close(stopped)
			for {
				if _, err := rpc.Ignition.IgnitionPut(t.Context(), &pb.IgnitionPutRequest{Name: "a.ign", Config: []byte(config(acknowledged.Load() + 1))}); err != nil {
					return
				}
				acknowledged.Add(1)
			}
		}()
		st.Eventually(t, "a write", func() bool { return acknowledged.Load() > from })
		p.kill()
		st.Must(t, rpc.Close())
		<-stopped
		p.start()
		if got, n := s.Get("/ignition").Body, acknowledged.Load(); got != config(n) && got != config(n+1) {
			t.Fatalf("after write %d, the config is %d bytes of %.80s", n, len(got), got)
		}
	}
}
