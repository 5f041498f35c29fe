package store

import "github.com/pilotlight-boot/pilotlight/boot/lifecycle"

// Unsettled is lifecycle.Reader's.
func (s *state) Unsettled(*lifecycle.Plan) string { return "" }
