package keys

import "github.com/pilotlight-boot/pilotlight/internal/statedir"

// These are aliases of statedir's names.
const (
	TokenFile       = statedir.TokenFile
	AuthorityFile   = statedir.AuthorityFile
	URLFile         = statedir.URLFile
	PathFile        = statedir.KeyPathFile
	SystemStatePath = statedir.SystemPath
	MatchboxPath    = statedir.MatchboxPath
	InnerFolder     = statedir.InnerFolder
)

// DefaultStatePath is an alias of statedir.DefaultPath.
func DefaultStatePath() string { return statedir.DefaultPath() }
