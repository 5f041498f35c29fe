// Package statedir names all that is in a server's state folder and key folder, and checks that
// what is found there belongs together.
package statedir

import (
	"os"
	"path/filepath"
)

// These names are in the state folder.
const (
	DatabaseFile = "pilotlight.db"
	// Format1File is the database as it was before its migration to format 2, secrets included.
	// No start reads it, no backup contains it, and no restore touches it.
	Format1File = DatabaseFile + ".format1"
	// BeginEmptyFile lets one start begin with no records where there have been some.
	BeginEmptyFile = "begin-empty"
	URLFile        = "api.url"  // the API's URLs, for clients on this host
	KeyPathFile    = "key.path" // the key folder's path, if that is another folder

	BlobsFolder   = "blobs"           // uploads, by digest
	UploadsFolder = "uploaded-assets" // links to blobs, by their names below /assets/
	ImagesFolder  = "images"          // the image cache
	// ReplacedPrefix begins the name of each folder in which a restore has set state aside.
	ReplacedPrefix = "replaced-"
)

// These names are in the key folder.
const (
	AuthorityKeyFile = "ca.key"
	AuthorityFile    = "ca.crt"
	TokenFile        = "admin.token"
	WebhookFile      = "webhook.secret"
	// InEtcdFile says that the records are in etcd. It stops a server from beginning with none,
	// which would install every machine again.
	InEtcdFile = "in-etcd"
)

// KeyFiles returns the files that make up a server's identity, in the order in which to restore them.
func KeyFiles() []string { return []string{AuthorityKeyFile, AuthorityFile, TokenFile, WebhookFile} }

// These are the usual places of a state folder.
const (
	SystemPath   = "/var/lib/pilotlight-server" // for root and the service
	MatchboxPath = "/var/lib/matchbox"          // Matchbox's data directory
	InnerFolder  = ".pilotlight"                // in the data directory, for a server that replaces Matchbox
)

// DefaultPath returns the current user's state folder.
func DefaultPath() string {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "pilotlight")
	}
	if home, err := os.UserHomeDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(home, ".local", "state", "pilotlight")
	}
	return SystemPath
}

// Folders are a server's state folder and key folder. They are the same unless --key-path is given.
type Folders struct{ State, Keys string }

// Path returns the path of a name in the state folder.
func (f Folders) Path(name string) string { return filepath.Join(f.State, name) }
