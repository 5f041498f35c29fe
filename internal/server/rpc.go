package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/matchbox"
)

// listenRPC opens Matchbox's gRPC API, to clients that the operator's authority vouches for.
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
	host, port, err := splitAddress("--rpc-address", cfg.RPCAddress, "", "8081")
	if err != nil {
		return err
	}
	l, err := listen("--rpc-address", host, port)
	if err != nil {
		return err
	}
	s.closeLater(l.Close)
	s.RPCAddress = l.address.String()
	cfg.Log.Info("serving Matchbox's gRPC API", "address", s.RPCAddress)
	server := matchbox.NewServer(s.catalog, secure, s.metrics.GRPC, cfg.Log)
	s.loops = append(s.loops, func(ctx context.Context) error {
		failed := make(chan error, 1)
		go func() { failed <- server.Serve(l) }()
		select {
		case err := <-failed:
			server.Stop()
			return fmt.Errorf("serve %s: %w", l.Addr(), err)
		case <-ctx.Done():
		}
		defer time.AfterFunc(drainWithin, server.Stop).Stop()
		server.GracefulStop()
		return nil
	})
	return nil
}
