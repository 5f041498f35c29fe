package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
	"github.com/pilotlight-boot/pilotlight/internal/matchbox"
)

func (s *Server) listenRPC() error {
	cfg := &s.config
	secure, err := userTLS(cfg.CertFile, cfg.KeyFile)
	if err != nil {
		return fmt.Errorf("--rpc-address needs --cert-file and --key-file: %w", err)
	}
	secure.ClientAuth = tls.RequireAndVerifyClientCert
	if secure.ClientCAs, err = readAuthority(cfg.CAFile); err != nil {
		return fmt.Errorf("--rpc-address needs --ca-file, the authority of its clients: %w", err)
	}
	l, err := s.listen("--rpc-address", cfg.RPCAddress, "", "8081")
	if err != nil {
		return err
	}
	s.RPCAddress = l.address.String()
	cfg.Log.Info("serving Matchbox's gRPC API", "address", s.RPCAddress)
	server := matchbox.NewServer(s.catalog, secure, s.metrics.GRPC, cfg.Log)
	s.loops = append(s.loops, func(ctx context.Context) error {
		defer server.Stop()
		pool := descriptors.NewPool("Matchbox's API", s.shares.API, s.pressure)
		if err := serveUntilDone(ctx, pool.Listener(l), server.Serve); err != nil {
			return err
		}
		defer time.AfterFunc(drainTimeout, server.Stop).Stop()
		server.GracefulStop()
		return nil
	})
	return nil
}
