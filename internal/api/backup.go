package api

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (s *server) addBackup() {
	route(s, "GET "+backupPath, "backup", "Download the records, the keys and the uploads", s.backup, func(op *huma.Operation) {
		op.Responses = map[string]*huma.Response{"200": {Description: "A file for pilotlight restore.", Content: map[string]*huma.MediaType{
			"application/gzip": {Schema: &huma.Schema{Type: "string", Format: "binary"}},
		}}}
	})
}

// writeBackup refuses to leave out an upload that is lost, unless stale allows it.
func (s *server) writeBackup(to io.Writer, stale bool) error {
	whole := false
	err := s.Catalog.KeepingBlobs(func() error {
		whole = true
		return s.Backup(to)
	})
	switch {
	case whole:
		return err
	case !stale:
		return fmt.Errorf("%w, or pass --stale for a backup without it", err)
	}
	s.Log.Warn("a backup lacks an upload", "error", err)
	return s.Backup(to)
}

func (s *server) backup(ctx context.Context, in *struct {
	Stale bool `query:"stale" doc:"Take it even from a replica that may lack the latest records, or from a server that has lost uploads."`
}) (*huma.StreamResponse, error) {
	if err := s.Catalog.Current(ctx); err != nil && !in.Stale {
		return nil, wire.Problemf(http.StatusServiceUnavailable, "%v; for a backup of what this replica has all the same, pass --stale", err)
	}
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { _ = r.Close() })
	go func() { _ = w.CloseWithError(s.writeBackup(w, in.Stale)) }()
	// Nothing is written until the records have been copied, which is what may fail.
	first := make([]byte, 1)
	if _, err := io.ReadFull(r, first); err != nil {
		return nil, wire.Problemf(http.StatusInsufficientStorage, "no backup was taken: %v", err)
	}
	return &huma.StreamResponse{Body: func(h huma.Context) {
		h.SetHeader("Content-Type", "application/gzip")
		_, _ = h.BodyWriter().Write(first) // the copy fails too if this does
		if _, err := io.Copy(h.BodyWriter(), r); err != nil {
			s.Log.Warn("a backup was cut short", "error", err)
			panic(http.ErrAbortHandler) // so that no client takes it for whole
		}
		s.Log.Info("a backup was taken")
	}}, nil
}
