package backup

import "github.com/pilotlight-boot/pilotlight/internal/statedir"

// Folders is an alias of statedir.Folders.
type Folders = statedir.Folders
