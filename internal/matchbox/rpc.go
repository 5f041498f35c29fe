// Package matchbox provides what Matchbox's clients need beside the boot routes: its
// gRPC API, and its OpenPGP signatures.
package matchbox

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"

	"github.com/poseidon/matchbox/matchbox/rpc/rpcpb"
	pb "github.com/poseidon/matchbox/matchbox/server/serverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/store"
)

// maxMessage leaves room for the largest template.
const maxMessage = 17 << 20

type service struct {
	catalog *catalog.Catalog
	observe func(method, code string)
	log     *slog.Logger
}

// NewServer returns the gRPC server, which calls observe after each request. The TLS
// configuration must require a client certificate, because any client that connects may write.
func NewServer(c *catalog.Catalog, auth *tls.Config, observe func(method, code string), log *slog.Logger) *grpc.Server {
	s := &service{c, observe, log}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(auth)), grpc.MaxRecvMsgSize(maxMessage),
		grpc.UnaryInterceptor(s.intercept), grpc.WaitForHandlers(true))
	rpcpb.RegisterGroupsServer(server, s)
	rpcpb.RegisterProfilesServer(server, s)
	rpcpb.RegisterIgnitionServer(server, s)
	rpcpb.RegisterGenericServer(server, s)
	rpcpb.RegisterSelectServer(server, s)
	return server
}

func (s *service) intercept(ctx context.Context, r any, info *grpc.UnaryServerInfo, h grpc.UnaryHandler) (any, error) {
	var response any
	err := s.catalog.Current(ctx)
	if err == nil {
		response, err = h(ctx, r)
	}
	if err == nil {
		s.observe(info.FullMethod, codes.OK.String())
		return response, nil
	}
	code, level := codeOf(err), slog.LevelWarn
	s.observe(info.FullMethod, code.String())
	if code == codes.NotFound {
		level = slog.LevelDebug
	}
	s.log.Log(ctx, level, "a gRPC request was refused", "method", info.FullMethod, "client", actor(ctx), "reason", err)
	return nil, status.Error(code, err.Error())
}

// heldError says why a machine is held.
type heldError string

func (e heldError) Error() string { return string(e) }

func codeOf(err error) codes.Code {
	if _, held := errors.AsType[heldError](err); held || errors.Is(err, store.ErrUnavailable) {
		return codes.Unavailable
	}
	if refusal, ok := errors.AsType[*definitions.Refusal](err); ok {
		switch refusal.Reason {
		case definitions.NotFound:
			return codes.NotFound
		case definitions.Conflict:
			return codes.FailedPrecondition
		case definitions.Invalid, definitions.Stale, definitions.Truncated, definitions.TooLarge, definitions.NoRoom:
			return codes.InvalidArgument
		}
	}
	return codes.Internal
}

func invalidf(format string, args ...any) error { return definitions.Invalid.Refusef(format, args...) }

// actor names the client in events, by its certificate.
func actor(ctx context.Context) string {
	if client, ok := peer.FromContext(ctx); ok {
		if info, ok := client.AuthInfo.(credentials.TLSInfo); ok && len(info.State.PeerCertificates) > 0 {
			return "rpc:" + info.State.PeerCertificates[0].Subject.CommonName
		}
	}
	return "rpc"
}

func errNoSuch(kind definitions.Kind, id string) error {
	return definitions.NotFound.Refusef("there is no %s", kind.Ref(id))
}

func (s *service) delete(ctx context.Context, kind definitions.Kind, id string) error {
	return s.catalog.DeleteViaMatchbox(ctx, actor(ctx), kind.Ref(id))
}

func (s *service) GroupPut(ctx context.Context, r *pb.GroupPutRequest) (*pb.GroupPutResponse, error) {
	g, err := groupFrom(r.GetGroup())
	if err != nil {
		return nil, err
	}
	return &pb.GroupPutResponse{}, s.catalog.PutViaMatchbox(ctx, actor(ctx), g)
}

func (s *service) GroupGet(_ context.Context, r *pb.GroupGetRequest) (*pb.GroupGetResponse, error) {
	g := s.catalog.Snapshot().Group(r.GetId())
	if g == nil {
		return nil, errNoSuch(definitions.KindGroup, r.GetId())
	}
	return &pb.GroupGetResponse{Group: groupMessage(g)}, nil
}

func (s *service) GroupDelete(ctx context.Context, r *pb.GroupDeleteRequest) (*pb.GroupDeleteResponse, error) {
	return &pb.GroupDeleteResponse{}, s.delete(ctx, definitions.KindGroup, r.GetId())
}

func (s *service) GroupList(context.Context, *pb.GroupListRequest) (*pb.GroupListResponse, error) {
	all, list := s.catalog.Snapshot(), &pb.GroupListResponse{}
	for _, id := range all.IDs(definitions.KindGroup) {
		list.Groups = append(list.Groups, groupMessage(all.Group(id)))
	}
	return list, nil
}

func (s *service) ProfilePut(ctx context.Context, r *pb.ProfilePutRequest) (*pb.ProfilePutResponse, error) {
	if r.GetProfile() == nil {
		return nil, invalidf("the request has no profile; give it one")
	}
	return &pb.ProfilePutResponse{}, s.catalog.PutViaMatchbox(ctx, actor(ctx), profileFrom(r.GetProfile()))
}

func (s *service) ProfileGet(_ context.Context, r *pb.ProfileGetRequest) (*pb.ProfileGetResponse, error) {
	p := s.catalog.Snapshot().Profiles[r.GetId()]
	if p == nil {
		return nil, errNoSuch(definitions.KindProfile, r.GetId())
	}
	return &pb.ProfileGetResponse{Profile: profileMessage(p)}, nil
}

func (s *service) ProfileDelete(ctx context.Context, r *pb.ProfileDeleteRequest) (*pb.ProfileDeleteResponse, error) {
	return &pb.ProfileDeleteResponse{}, s.delete(ctx, definitions.KindProfile, r.GetId())
}

func (s *service) ProfileList(context.Context, *pb.ProfileListRequest) (*pb.ProfileListResponse, error) {
	all, list := s.catalog.Snapshot(), &pb.ProfileListResponse{}
	for _, id := range all.IDs(definitions.KindProfile) {
		list.Profiles = append(list.Profiles, profileMessage(all.Profiles[id]))
	}
	return list, nil
}

func (s *service) putTemplate(ctx context.Context, kind definitions.Kind, name string, content []byte) error {
	return s.catalog.PutViaMatchbox(ctx, actor(ctx), &definitions.Template{Kind: kind, ID: name, Content: string(content)})
}

func (s *service) getTemplate(kind definitions.Kind, name string) ([]byte, error) {
	text, found := s.catalog.Written(kind.Ref(name))
	if !found {
		return nil, errNoSuch(kind, name)
	}
	return []byte(text), nil
}

func (s *service) IgnitionPut(ctx context.Context, r *pb.IgnitionPutRequest) (*pb.IgnitionPutResponse, error) {
	return &pb.IgnitionPutResponse{}, s.putTemplate(ctx, definitions.KindIgnition, r.GetName(), r.GetConfig())
}

func (s *service) IgnitionGet(_ context.Context, r *pb.IgnitionGetRequest) (*pb.IgnitionGetResponse, error) {
	config, err := s.getTemplate(definitions.KindIgnition, r.GetName())
	return &pb.IgnitionGetResponse{Config: config}, err
}

func (s *service) IgnitionDelete(ctx context.Context, r *pb.IgnitionDeleteRequest) (*pb.IgnitionDeleteResponse, error) {
	return &pb.IgnitionDeleteResponse{}, s.delete(ctx, definitions.KindIgnition, r.GetName())
}

func (s *service) GenericPut(ctx context.Context, r *pb.GenericPutRequest) (*pb.GenericPutResponse, error) {
	return &pb.GenericPutResponse{}, s.putTemplate(ctx, definitions.KindGeneric, r.GetName(), r.GetConfig())
}

func (s *service) GenericGet(_ context.Context, r *pb.GenericGetRequest) (*pb.GenericGetResponse, error) {
	config, err := s.getTemplate(definitions.KindGeneric, r.GetName())
	return &pb.GenericGetResponse{Config: config}, err
}

func (s *service) GenericDelete(ctx context.Context, r *pb.GenericDeleteRequest) (*pb.GenericDeleteResponse, error) {
	return &pb.GenericDeleteResponse{}, s.delete(ctx, definitions.KindGeneric, r.GetName())
}

// choose selects a group as the boot routes do. If there is no plan, its error says why.
func (s *service) choose(sent map[string]string) (definitions.Selection, error) {
	labels, err := groups.ParseLabels(groups.Labels(sent).Query())
	if err != nil {
		return definitions.Selection{}, invalidf("%v", err)
	}
	chosen := s.catalog.Snapshot().Select(labels)
	switch {
	case chosen.Hold != "":
		err = heldError(chosen.Hold)
	case chosen.Plan == nil:
		err = definitions.NotFound.Refusef("no group matches {%s}", labels)
	}
	return chosen, err
}

func (s *service) SelectGroup(_ context.Context, r *pb.SelectGroupRequest) (*pb.SelectGroupResponse, error) {
	chosen, err := s.choose(r.GetLabels())
	if chosen.Group == nil {
		return nil, err
	}
	return &pb.SelectGroupResponse{Group: groupMessage(chosen.Group)}, nil
}

func (s *service) SelectProfile(_ context.Context, r *pb.SelectProfileRequest) (*pb.SelectProfileResponse, error) {
	chosen, err := s.choose(r.GetLabels())
	if err != nil {
		return nil, err
	}
	return &pb.SelectProfileResponse{Profile: profileMessage(chosen.Plan.Profile)}, nil
}
