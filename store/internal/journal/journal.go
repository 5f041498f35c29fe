// Package journal is an encrypted log in etcd, which replicas append to in turn.
//
// One etcd transaction lets an append succeed only if its writer has read every earlier entry.
// So an entry of any size is decided as a single server would decide it.
//
// The keys below the prefix are in format 1, whatever the format of the records in them:
//
//	identity          the format, the journal's id, and a proof of the key
//	head              the Position of the last entry
//	queue/WRITER      a writer that had a conflict, and waits for its turn
//	notice            a warning that etcd may have been rewound, until the next entry
//	log/INDEX         an entry
//	checkpoint        the whole state at one Position, which replaces the entries up to there
//	parts/INDEX/...   the body of an entry or checkpoint that is too large for one request
package journal

import (
	"context"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	etcd "go.etcd.io/etcd/client/v3"
	"golang.org/x/crypto/chacha20poly1305"
)

const (
	format = 1

	identityKey   = "identity"
	headKey       = "head"
	queueKey      = "queue/"
	noticeKey     = "notice"
	logKey        = "log/"
	checkpointKey = "checkpoint"
	partsKey      = "parts/"
)

// Config says where a journal is.
type Config struct {
	Endpoints          []string
	TLS                *tls.Config
	Username, Password string
	Prefix             string
	// Key is 32 bytes.
	Key []byte
	// Compact makes etcd forget the revisions, of all its keys, from before the last checkpoint.
	Compact bool
}

// Journal is one replica's connection. Only Checkpoint may be called concurrently with other methods.
type Journal struct {
	// At is how far this replica has read or written.
	At Position
	// Changed has a value when there may be more to read.
	Changed chan struct{}
	// CheckpointEvery is the least weight of entries between two checkpoints.
	CheckpointEvery uint64

	config  Config
	members *members
	cipher  cipher.AEAD
	writer  string
	// notice and checkpoint are the last that it has read.
	notice     *keyValue
	checkpoint header
	readFailed bool
	// ticket is the revision at which this writer joined the queue, or 0 if it is not in it.
	ticket        int64
	stopHeartbeat func()

	stop       func()
	background sync.WaitGroup
}

// Open returns a journal that is at the given position. It does not contact etcd.
func Open(config Config, at Position) (*Journal, error) {
	aead, err := chacha20poly1305.NewX(config.Key)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	j := &Journal{At: at, Changed: make(chan struct{}, 1), CheckpointEvery: 16 << 20,
		config: config, members: &members{config: config}, cipher: aead, writer: rand.Text(), notice: &keyValue{}, stop: stop}
	j.background.Go(func() { j.members.watch(ctx, j.key(headKey), j.Changed) })
	return j, nil
}

// Close ends the connection.
func (j *Journal) Close() {
	j.stop()
	j.dropPlace()
	j.background.Wait()
	j.members.leave(j.members.index)
}

func (j *Journal) key(name string) string {
	return strings.TrimSuffix(j.config.Prefix, "/") + "/" + name
}

func (j *Journal) indexed(name string, index uint64) string {
	return j.key(fmt.Sprintf("%s%020d", name, index))
}

type identity struct {
	Format  int    `json:"format"`
	Journal string `json:"journal"`
	Proof   []byte `json:"proof"`
}

func (j *Journal) proof(journal string) []byte {
	mac := hmac.New(sha256.New, j.config.Key)
	mac.Write([]byte(journal))
	return mac.Sum(nil)
}

// Exists reports whether there is a journal below the prefix, whatever its key.
func (j *Journal) Exists(ctx context.Context) (bool, error) {
	got, err := j.members.do(ctx, etcd.OpGet(j.key(identityKey)))
	return err == nil && got.first(0).Value != nil, err
}

// Create creates a journal with a first state and returns its id, or "" if there is one already.
func (j *Journal) Create(ctx context.Context, state func(io.Writer) error) (id string, _ error) {
	if exists, err := j.Exists(ctx); exists || err != nil {
		return "", err
	}
	first := Position{Journal: rand.Text(), Index: 1, ID: rand.Text()}
	body, err := zip(state)
	if err != nil {
		return "", err
	}
	checkpoint, err := j.pack(ctx, header{Position: first, Zipped: true}, body)
	if err != nil {
		return "", err
	}
	ours, _ := json.Marshal(identity{format, first.Journal, j.proof(first.Journal)})
	key, head := j.key(identityKey), first.String()
	got, err := j.members.txn(ctx, conditions{etcd.Compare(etcd.CreateRevision(key), "=", 0)}, ops{
		etcd.OpPut(key, string(ours)), etcd.OpPut(j.key(checkpointKey), checkpoint), etcd.OpPut(j.key(headKey), head),
	}, ops{etcd.OpGet(key)})
	if err != nil || !got.Succeeded && string(got.first(0).Value) != string(ours) {
		return "", err
	}
	return first.Journal, nil
}

// ErrForked means that etcd lacks entries which this replica has. It must never read further.
var ErrForked = errors.New("etcd has gone back to before what this replica has seen; " +
	"take a backup from this one with --stale, and restore it under a new --etcd-prefix")

// ErrAbsent means that there is no journal below the prefix.
var ErrAbsent = errors.New("etcd has nothing")

// ErrNewer ends each error that refuses what a newer version wrote.
var ErrNewer = errors.New("run the newer version that wrote it")

// ErrWrongKey means that another key created the journal.
var ErrWrongKey = errors.New("the replicas in etcd have other keys; " +
	"copy the files in one's --key-path to this one's")

// checkIdentity checks that etcd has the journal that this replica has been reading.
func (j *Journal) checkIdentity(stored []byte, head Position) error {
	var found identity
	switch {
	case stored == nil:
		return fmt.Errorf("%w below %s; check --etcd-endpoints and --etcd-prefix. If etcd has lost it, "+
			"restore a backup under a new prefix; this replica can still give one, with --stale", ErrAbsent, j.key(""))
	case json.Unmarshal(stored, &found) != nil:
		return errDamaged
	case found.Format != format:
		return fmt.Errorf("etcd has format %d and this Pilotlight knows format %d; %w", found.Format, format, ErrNewer)
	case !hmac.Equal(found.Proof, j.proof(found.Journal)):
		return ErrWrongKey
	case j.At.Journal != "" && j.At.Journal != found.Journal:
		return errors.New("this replica's database is a copy of another store than that in etcd; " +
			"check --etcd-prefix, or remove the database to copy this one")
	case head.Index < j.At.Index || head.Index == j.At.Index && head != j.At:
		return ErrForked
	}
	return nil
}
