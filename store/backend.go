package store

// backend is the ordered, durable key-value store on this server's own disk.
type backend interface {
	// get returns nil for a key that is not there.
	get(b bucket, key []byte) ([]byte, error)
	// scan visits keys in order from the given one, or in reverse from the last,
	// until visit returns false. What visit is given is valid only until it returns.
	scan(b bucket, from []byte, reverse bool, visit func(key, value []byte) (bool, error)) error
	// each visits every record as it was at one moment, in order of bucket and key.
	each(visit func(write) error) error
	// size is in bytes.
	size() int64
	// commit makes all the writes durable, or none.
	commit(writes []write) error
	// inPlace returns an ErrUnavailable if what is committed would not be found at the next start.
	inPlace() error
	close() error
}

// write sets a key, or deletes it if value is nil.
type write struct {
	bucket     bucket
	key, value []byte
}

func (w write) is(b bucket, key string) bool { return w.bucket == b && string(w.key) == key }

type bucket string

// Format 1. Values are JSON, but for the text and numbers in meta.
const (
	formatVersion = 1

	metaBucket     bucket = "meta"     // the keys below
	machinesBucket bucket = "machines" // MAC: lifecycle.Machine
	gatesBucket    bucket = "gates"    // bootstrap's id: lifecycle.Gate
	eventsBucket   bucket = "events"   // big-endian Seq, then subject: lifecycle.Event
	// documentsBucket holds what was written through the API.
	documentsBucket bucket = "documents" // kind, "/", id: Document
	vacanciesBucket bucket = "vacancies" // kind, "/", id, newline, selector: Vacancy
	adoptionsBucket bucket = "adoptions" // kind, "/", id: Adoption
	uploadsBucket   bucket = "uploads"   // asset's name: Upload
	tokensBucket    bucket = "tokens"    // name: Token
	cursorsBucket   bucket = "cursors"   // name: Cursor
	replicasBucket  bucket = "replicas"  // name: Replica

	formatKey = "format"
	seqKey    = "seq" // of the latest event, which may since have been dropped
	// sessionPrefix and a digest are the key of a Session.
	sessionPrefix = "session/"
	stampKey      = "stamp" // only a single server has it
	// Only a replica has these.
	directoryKey = "directory"
	positionKey  = "position" // in the journal
	forkedKey    = "forked"
)
