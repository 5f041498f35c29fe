package api

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (s *server) addBackup() {
	route(s, "GET "+backupPath, "backup", "Download a backup of the records, keys and uploads", s.backup,
		streams("application/gzip", "binary", "A file for pilotlight restore."))
}

// streams documents a response that is not JSON.
func streams(mediaType, format, description string) func(*huma.Operation) {
	content := map[string]*huma.MediaType{mediaType: {Schema: &huma.Schema{Type: "string", Format: format}}}
	return func(op *huma.Operation) {
		op.Responses = map[string]*huma.Response{"200": {Description: description, Content: content}}
	}
}

// writeBackup fails if an upload is lost, unless stale is true.
func (s *server) writeBackup(to io.Writer, stale bool) error {
	haveAll := false
	err := s.Catalog.KeepingBlobs(func() error {
		haveAll = true
		return s.Backup(to)
	})
	switch {
	case haveAll:
		return err
	case !stale:
		return fmt.Errorf("%w, or pass --stale for a backup without it", err)
	}
	s.Log.Warn("a backup lacks an upload", "error", err)
	return s.Backup(to)
}

func (s *server) backup(ctx context.Context, in *struct {
	Stale bool `query:"stale" doc:"Back up even if uploads are lost, or if the replica may lack the latest records."`
}) (*huma.StreamResponse, error) {
	if err := s.Catalog.Current(ctx); err != nil && !in.Stale {
		return nil, wire.Problemf(http.StatusServiceUnavailable, "%v; to back up this replica anyway, pass --stale", err)
	}
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { _ = r.Close() })
	go func() { _ = w.CloseWithError(s.writeBackup(w, in.Stale)) }()
	// The first byte comes after the records are copied. Until then, a failure can still be an HTTP error.
	archive := bufio.NewReader(r)
	if _, err := archive.Peek(1); err != nil {
		return nil, wire.Problemf(http.StatusInsufficientStorage, "no backup was taken: %v", err)
	}
	return &huma.StreamResponse{Body: func(h huma.Context) {
		h.SetHeader("Content-Type", "application/gzip")
		if _, err := io.Copy(h.BodyWriter(), archive); err != nil {
			s.Log.Warn("a backup was cut short", "error", err)
			panic(http.ErrAbortHandler) // so that no client takes it for complete
		}
		s.Log.Info("a backup was taken")
	}}, nil
}
