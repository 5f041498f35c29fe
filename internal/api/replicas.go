package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

const replicasPath = "/replicas"

func (s *server) addReplicas() {
	route(s, "GET "+replicasPath, "list-replicas", "List the servers that share the store", s.listReplicas)
	route(s, "DELETE "+replicasPath+"/{name}", "forget-replica", "Stop sending machines to a replica", s.forgetReplica)
}

func (s *server) listReplicas(context.Context, *struct{}) (*reply[wire.List[wire.Replica]], error) {
	return list(s.replicas())
}

func (s *server) forgetReplica(ctx context.Context, in *byName) (*struct{}, error) {
	known, err := s.Store.ForgetReplica(ctx, callerOf(ctx).Name, in.Name)
	if err == nil && !known {
		err = definitions.NotFound.Refusef("there is no replica %q; see pilotlight replicas list", in.Name)
	}
	return nil, err
}

func (s *server) replicas() (shown []wire.Replica) {
	var all []store.Replica
	var directory string
	s.Store.Read(func(v store.View) { all, directory = v.Replicas() })
	self := slices.IndexFunc(all, func(r store.Replica) bool { return r.Name == s.Replica })
	for i, r := range all {
		var problem string
		switch {
		case r.Directory != directory:
			problem = "its data directory differs from the active one, so it serves nothing; give it the same files"
		case self >= 0 && r.Token != all[self].Token:
			problem = "its admin.token is not this replica's; copy the same file to both, and restart it"
		}
		shown = append(shown, wire.Replica{Name: r.Name, BootURL: r.BootURL, TLSURL: r.TLSURL, APIURL: r.APIURL,
			Version: r.Version, Directory: r.Directory, Self: i == self, Problem: problem})
	}
	return shown
}

// keepCurrent refuses a request unless this replica has every write that any replica has acknowledged.
// The routes that an operator needs to diagnose and repair a replica answer anyway.
func (s *server) keepCurrent(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		route, versioned := strings.CutPrefix(c.Path(), wire.Prefix)
		switch ctx := c.Request().Context(); {
		case !versioned:
		case route == "/status" || route == backupPath || strings.HasPrefix(route, replicasPath):
			_ = s.Store.Sync(ctx)
		default:
			if err := s.Catalog.Current(ctx); err != nil {
				return s.unavailable(c.Request(), err)
			}
		}
		return next(c)
	}
}

// unavailable gives the details, which name etcd's members, only to a caller with a valid token.
func (s *server) unavailable(r *http.Request, err error) error {
	if _, known := s.identify(secretOf(r), ""); !known {
		return wire.Problemf(http.StatusServiceUnavailable, "%s", store.Reason(err))
	}
	return err
}

// nameReplicas tells a client which replicas it can fail over to.
func (s *server) nameReplicas(header http.Header) {
	for _, peer := range s.Store.Peers() {
		if peer.APIURL != "" {
			header.Add(wire.ReplicaHeader, peer.APIURL)
		}
	}
}
