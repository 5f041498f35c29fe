package matchbox_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/poseidon/matchbox/matchbox/client"
	pb "github.com/poseidon/matchbox/matchbox/server/serverpb"
	"github.com/poseidon/matchbox/matchbox/storage/storagepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const (
	mac       = "52:54:00:a1:9c:ae"
	installed = "/ignition?mac=52-54-00-a1-9c-ae&os=installed"
)

// config returns an Ignition config that is recognisable by the name of its user.
func config(user string) string {
	return fmt.Sprintf(`{"ignition":{"version":"3.4.0"},"passwd":{"users":[{"name":%q}]}}`, user)
}

// site is a server, and Matchbox's own client of it.
type site struct {
	*st.Server
	t        *testing.T
	rpc      *client.Client
	own, who st.Identity
}

func newSite(t *testing.T, data st.Files) *site {
	s := &site{Server: st.New(t, data), t: t}
	s.own, s.who = s.EnableRPC()
	s.start()
	return s
}

func (s *site) start() {
	s.Start()
	s.rpc = s.dial(s.who.Pair)
}

func (s *site) dial(as ...tls.Certificate) *client.Client {
	c, err := client.New(&client.Config{
		Endpoints: []string{s.Config.RPCAddress}, DialTimeout: time.Minute, TLS: &tls.Config{RootCAs: s.own.Roots, Certificates: as},
	})
	st.Must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

// expect checks a boot route's answer.
func expect(t *testing.T, s *st.Server, path string, status int, parts ...string) string {
	t.Helper()
	reply := s.Get(path)
	if reply.Status != status {
		t.Fatalf("%s: status %d, not %d: %s", path, reply.Status, status, reply.Body)
	}
	st.Contains(t, reply.Body, parts...)
	return reply.Body
}

func (s *site) serves(path, user string) {
	s.t.Helper()
	expect(s.t, s.Server, path, http.StatusOK, config(user))
}

func (s *site) holds(path string, parts ...string) {
	s.t.Helper()
	expect(s.t, s.Server, path, http.StatusServiceUnavailable, parts...)
}

func (s *site) refused(err error, code codes.Code, parts ...string) {
	s.t.Helper()
	if status.Code(err) != code {
		s.t.Fatalf("got %v, want %v", err, code)
	}
	st.Contains(s.t, err.Error(), parts...)
}

func errOf[T any](_ T, err error) error { return err }

func (s *site) putGroup(id, profile string, selector map[string]string) error {
	return errOf(s.rpc.Groups.GroupPut(s.t.Context(), &pb.GroupPutRequest{Group: &storagepb.Group{Id: id, Profile: profile, Selector: selector}}))
}

func (s *site) deleteGroup(id string) error {
	return errOf(s.rpc.Groups.GroupDelete(s.t.Context(), &pb.GroupDeleteRequest{Id: id}))
}

func (s *site) putProfile(id string) error {
	return errOf(s.rpc.Profiles.ProfilePut(s.t.Context(), &pb.ProfilePutRequest{
		Profile: &storagepb.Profile{Id: id, IgnitionId: id + ".ign", Boot: &storagepb.NetBoot{Kernel: "http://images.invalid/" + id}},
	}))
}

func (s *site) deleteProfile(id string) error {
	return errOf(s.rpc.Profiles.ProfileDelete(s.t.Context(), &pb.ProfileDeleteRequest{Id: id}))
}

func (s *site) putIgnition(name, text string) error {
	return errOf(s.rpc.Ignition.IgnitionPut(s.t.Context(), &pb.IgnitionPutRequest{Name: name, Config: []byte(text)}))
}

func (s *site) deleteIgnition(name string) error {
	return errOf(s.rpc.Ignition.IgnitionDelete(s.t.Context(), &pb.IgnitionDeleteRequest{Name: name}))
}

// create writes what the provider does for a profile and its group.
func (s *site) create(id string, selector map[string]string) {
	s.t.Helper()
	st.Must(s.t, s.putProfile(id))
	st.Must(s.t, s.putIgnition(id+".ign", config(id)))
	st.Must(s.t, s.putGroup(id, id, selector))
}

// withInstaller returns a site on which a wrong answer would wipe the machine.
func withInstaller(t *testing.T) *site {
	s := newSite(t, nil)
	s.create("install", map[string]string{"mac": mac})
	s.create("node", map[string]string{"mac": mac, "os": "installed"})
	return s
}
