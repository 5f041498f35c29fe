package store

import (
	"crypto/sha256"
	"errors"
	"log/slog"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Summary is as much of a database as a restore compares.
type Summary struct {
	Machines map[groups.MAC]*lifecycle.Machine
	Gates    map[string]lifecycle.Gate
	Tokens   []Token
	// Written has a digest of each definition and upload that came through the API, by its kind and name.
	Written map[string][sha256.Size]byte
}

// Summarise reads a single server's database or a replica's copy, which no server may have open.
func Summarise(path string) (Summary, error) {
	s, err := openFile(path, slog.New(slog.DiscardHandler))
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{s.published.machines, s.published.gates, s.view().Tokens(), map[string][sha256.Size]byte{}}
	err = s.backend.each(func(w write) error {
		if w.bucket == documentsBucket {
			summary.Written[string(w.key)] = sha256.Sum256(w.value)
		} else if w.bucket == uploadsBucket {
			summary.Written["asset/"+string(w.key)] = sha256.Sum256(w.value)
		}
		return nil
	})
	return summary, errors.Join(err, s.release())
}
