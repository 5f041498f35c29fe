package matchbox_test

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	pb "github.com/poseidon/matchbox/matchbox/server/serverpb"
	"github.com/poseidon/matchbox/matchbox/storage/storagepb"
	"google.golang.org/grpc/codes"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func TestWhatIsPutIsGivenBack(t *testing.T) {
	s, ctx := newSite(t, nil), t.Context()
	group := &storagepb.Group{Id: "Node 1", Name: "first", Profile: "p", Selector: map[string]string{"MAC": "52-54-00-A1-9C-AE"}, Metadata: []byte(`{"n":"007","url":"a?b=1"}`)}
	profile := &storagepb.Profile{Id: "p", Name: "P", IgnitionId: "p.yaml.tmpl", GenericId: "p", Boot: &storagepb.NetBoot{Kernel: "k", Initrd: []string{"--name main i"}, Args: []string{"a=${mac:hexhyp}"}}}
	const template, generic = "\ufeffvariant: fcos\r\nversion: 1.5.0\r\n# {{.n}}\r\n", "\ufeff{{.n}}\r\n\n"
	st.Must(t, errOf(s.rpc.Groups.GroupPut(ctx, &pb.GroupPutRequest{Group: group})))
	st.Must(t, errOf(s.rpc.Profiles.ProfilePut(ctx, &pb.ProfilePutRequest{Profile: profile})))
	st.Must(t, s.putIgnition("p.yaml.tmpl", template))
	st.Must(t, errOf(s.rpc.Generic.GenericPut(ctx, &pb.GenericPutRequest{Name: "p", Config: []byte(generic)})))
	s.Stop()
	s.start()

	same := func(got, want string, err error) {
		t.Helper()
		if err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	labels := map[string]string{"mac": mac}
	g, err := s.rpc.Groups.GroupGet(ctx, &pb.GroupGetRequest{Id: "Node 1"})
	same(g.GetGroup().String(), group.String(), err)
	groups, err := s.rpc.Groups.GroupList(ctx, &pb.GroupListRequest{})
	same(groups.String(), (&pb.GroupListResponse{Groups: []*storagepb.Group{group}}).String(), err)
	chosenGroup, err := s.rpc.Select.SelectGroup(ctx, &pb.SelectGroupRequest{Labels: labels})
	same(chosenGroup.GetGroup().String(), group.String(), err)
	p, err := s.rpc.Profiles.ProfileGet(ctx, &pb.ProfileGetRequest{Id: "p"})
	same(p.GetProfile().String(), profile.String(), err)
	profiles, err := s.rpc.Profiles.ProfileList(ctx, &pb.ProfileListRequest{})
	same(profiles.String(), (&pb.ProfileListResponse{Profiles: []*storagepb.Profile{profile}}).String(), err)
	chosenProfile, err := s.rpc.Select.SelectProfile(ctx, &pb.SelectProfileRequest{Labels: labels})
	same(chosenProfile.GetProfile().String(), profile.String(), err)
	ignition, err := s.rpc.Ignition.IgnitionGet(ctx, &pb.IgnitionGetRequest{Name: "p.yaml.tmpl"})
	same(string(ignition.GetConfig()), template, err)
	text, err := s.rpc.Generic.GenericGet(ctx, &pb.GenericGetRequest{Name: "p"})
	same(string(text.GetConfig()), generic, err)
	expect(t, s.Server, "/ignition?mac="+mac, http.StatusOK, `"version":"3.4.0"`)
	expect(t, s.Server, "/generic?mac="+mac, http.StatusOK, "007")
	st.Contains(t, s.API(http.MethodGet, "/events", "").Body, "rpc:terraform")
}

func TestWhatTheProviderReliesOn(t *testing.T) {
	s, ctx := newSite(t, nil), t.Context()
	st.Must(t, s.deleteGroup("absent"))
	st.Must(t, s.deleteProfile("absent"))
	st.Must(t, s.deleteIgnition("absent"))
	st.Must(t, errOf(s.rpc.Generic.GenericDelete(ctx, &pb.GenericDeleteRequest{Name: "absent"})))
	s.refused(errOf(s.rpc.Groups.GroupGet(ctx, &pb.GroupGetRequest{Id: "absent"})), codes.NotFound)
	s.refused(errOf(s.rpc.Select.SelectGroup(ctx, &pb.SelectGroupRequest{})), codes.NotFound)
	st.Must(t, errOf(s.rpc.Profiles.ProfilePut(ctx, &pb.ProfilePutRequest{Profile: &storagepb.Profile{Id: "bare"}})))
	if got, err := s.rpc.Profiles.ProfileGet(ctx, &pb.ProfileGetRequest{Id: "bare"}); got.GetProfile().GetBoot() == nil {
		t.Errorf("a profile came back without boot: %v", err)
	}
}

func TestBadWritesAreRefusedByName(t *testing.T) {
	s, ctx := withInstaller(t), t.Context()
	s.refused(errOf(s.rpc.Profiles.ProfilePut(ctx, &pb.ProfilePutRequest{})), codes.InvalidArgument, "no profile")
	s.refused(s.putGroup("", "node", nil), codes.InvalidArgument, "id")
	s.refused(s.putGroup("a/b", "node", nil), codes.InvalidArgument, "a/b")
	s.refused(s.putGroup("g", "node", map[string]string{"mac": "52:54"}), codes.InvalidArgument, "selector.mac")
	s.refused(s.putGroup("g", "node", map[string]string{"os": ""}), codes.InvalidArgument, "selector.os")
	s.refused(errOf(s.rpc.Groups.GroupPut(ctx, &pb.GroupPutRequest{Group: &storagepb.Group{Id: "g", Metadata: []byte("[1]")}})), codes.InvalidArgument, "metadata")
	s.refused(s.putIgnition("../node.ign", config("x")), codes.InvalidArgument, "../node.ign")
	s.refused(s.putIgnition("node.ign", "{"), codes.InvalidArgument, "node.ign")
	s.serves(installed, "node")
}

func TestOnlyTheAuthoritysClientsAreAccepted(t *testing.T) {
	s := withInstaller(t)
	for name, as := range map[string][]tls.Certificate{"none": nil, "another authority's": {st.SelfSigned(t, t.TempDir()).Pair}} {
		connection, err := tls.Dial("tcp", s.Config.RPCAddress, &tls.Config{
			RootCAs: s.own.Roots, NextProtos: []string{"h2"},
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return &append(as, tls.Certificate{})[0], nil
			},
		})
		if err == nil { // in TLS 1.3 the refusal comes with the first read
			_, err = connection.Read(make([]byte, 1))
			_ = connection.Close()
		}
		if err == nil {
			t.Errorf("with the certificate %s, the server began to speak gRPC", name)
		}
	}
}

func TestAdoptedFilesStayUnderTerraformsControl(t *testing.T) {
	files := st.Files{
		"groups/node.json":    "{\n\t\"id\": \"node\",\n\t\"profile\": \"node\",\n\t\"selector\": {\n\t\t\"os\": \"installed\"\n\t}\n}",
		"profiles/node.json":  "{\n\t\"id\": \"node\",\n\t\"ignition_id\": \"node.ign\",\n\t\"boot\": {\n\t\t\"kernel\": \"k\"\n\t}\n}",
		"ignition/node.ign":   config("node"),
		"groups/by-hand.json": `{"selector": {"rack": "1"}, "metadata": {"a": "b"}}`,
	}
	s := newSite(t, files)
	st.Must(t, errOf(s.rpc.Groups.GroupGet(t.Context(), &pb.GroupGetRequest{Id: "node"})))
	s.refused(s.deleteProfile("node"), codes.FailedPrecondition, "profiles/node.json", "pilotlight adopt")

	adopted, err := s.Client().Adopt(t.Context(), wire.Adopt{})
	if err != nil || len(adopted) != 3 {
		t.Fatalf("adopted %v: %v", adopted, err)
	}
	s.serves(installed, "node")
	s.refused(s.deleteGroup("by-hand"), codes.FailedPrecondition, "groups/by-hand.json")
	st.Must(t, s.deleteProfile("node"))
	st.Must(t, s.deleteIgnition("node.ign"))
	s.Stop()
	s.start()
	s.holds(installed) // the adopted files have not been loaded again
	st.Must(t, s.putProfile("node"))
	st.Must(t, s.putIgnition("node.ign", config("changed")))
	s.serves(installed, "changed")
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(s.Config.DataPath, name)); string(got) != want {
			t.Errorf("%s is now %q: %v", name, got, err)
		}
	}

	// An edit to an adopted file would otherwise be silently ignored.
	st.Write(t, s.Config.DataPath, st.Files{"ignition/node.ign": config("edited")})
	s.Stop()
	if err := s.TryStart(); err == nil {
		t.Fatal("the server started with two definitions of node.ign")
	} else {
		st.Contains(t, err.Error(), "node.ign")
	}
	st.Must(t, os.Remove(filepath.Join(s.Config.DataPath, "ignition/node.ign")))
	s.start()
	s.serves(installed, "changed")
}
