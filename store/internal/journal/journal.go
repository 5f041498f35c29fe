// Package journal is an encrypted log in etcd, which replicas append to in turn.
//
// An append succeeds only at the position that its writer has read up to, which one etcd
// transaction decides. So an entry that was made from all the entries before it is as
// good as one made by a single server, whatever its size and however many records it has.
//
// Format 1, below the prefix:
//
//	identity          the format, the journal's id, and a proof of the key
//	head              the Position of the last entry
//	queue/WRITER      a writer that has lost, and waits for its turn
//	notice            the word of a replica that etcd may have gone back, until the next entry
//	log/INDEX         an entry
//	checkpoint        the whole state at one Position, which stands for the entries up to there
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

	clientv3 "go.etcd.io/etcd/client/v3"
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
	// Compact has etcd forget the revisions, of all its keys, from before the last checkpoint.
	Compact bool
}

// Journal is one replica's connection. Only Checkpoint may be called beside other methods.
type Journal struct {
	// At is how far this replica has read or written.
	At Position
	// Changed has a value when there may be more to read.
	Changed chan struct{}
	// CheckpointEvery is the least weight of entries between two checkpoints.
	CheckpointEvery uint64

	config Config
	etcd   *members
	cipher cipher.AEAD
	writer string
	place  place
	notice notice
	// checkpoint is the last that it has seen.
	checkpoint header

	stop       func()
	background sync.WaitGroup
}

// Open does not call etcd.
func Open(config Config, at Position) (*Journal, error) {
	aead, err := chacha20poly1305.NewX(config.Key)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	j := &Journal{At: at, Changed: make(chan struct{}, 1), CheckpointEvery: 16 << 20,
		config: config, etcd: &members{config: config}, cipher: aead, writer: rand.Text(), stop: stop}
	j.background.Go(func() {
		j.etcd.watch(ctx, j.key(headKey), func() {
			select {
			case j.Changed <- struct{}{}:
			default:
			}
		})
	})
	return j, nil
}

// Close ends the connection.
func (j *Journal) Close() {
	j.stop()
	j.leavePlace()
	j.background.Wait()
	j.etcd.close()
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

func (j *Journal) identityOf(journal string) identity {
	mac := hmac.New(sha256.New, j.config.Key)
	mac.Write([]byte(journal))
	return identity{format, journal, mac.Sum(nil)}
}

// Exists reports whether there is a journal below the prefix, whatever its key.
func (j *Journal) Exists(ctx context.Context) (bool, error) {
	got, err := j.etcd.txn(ctx, nil, []clientv3.Op{clientv3.OpGet(j.key(identityKey))}, nil)
	return err == nil && got.value(0) != nil, err
}

// Create begins a journal with a state and returns its id, or "" if there is one already.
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
	ours, _ := json.Marshal(j.identityOf(first.Journal))
	got, err := j.etcd.txn(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(j.key(identityKey)), "=", 0)},
		[]clientv3.Op{clientv3.OpPut(j.key(identityKey), string(ours)), clientv3.OpPut(j.key(checkpointKey), checkpoint), clientv3.OpPut(j.key(headKey), first.String())},
		[]clientv3.Op{clientv3.OpGet(j.key(identityKey))})
	if err != nil || !got.Succeeded && string(got.value(0)) != string(ours) {
		return "", err
	}
	return first.Journal, nil
}

// ErrForked means that etcd lacks entries which this replica has. It must never read on.
var ErrForked = errors.New("etcd has gone back to before what this replica has seen; take a backup from this one with --stale, and restore it under a new --etcd-prefix")

// ErrAbsent means that there is no journal below the prefix.
var ErrAbsent = errors.New("etcd has nothing")

// ErrNewer ends each error that refuses what a newer version wrote.
var ErrNewer = errors.New("run the newer version that wrote it")

// ErrWrongKey means that another key began the journal.
var ErrWrongKey = errors.New("the replicas in etcd have other keys; copy the files in one's --key-path to this one's")

// recognise checks that etcd has the journal that this replica has been reading.
func (j *Journal) recognise(stored []byte, head Position) error {
	const remedy = "check --etcd-endpoints and --etcd-prefix. If etcd has lost it, restore a backup under a new prefix; this replica can still give one, with --stale"
	var found identity
	switch {
	case stored == nil:
		return fmt.Errorf("%w below %s; %s", ErrAbsent, j.key(""), remedy)
	case json.Unmarshal(stored, &found) != nil:
		return errDamaged
	case found.Format != format:
		return fmt.Errorf("etcd has format %d and this Pilotlight knows format %d; %w", found.Format, format, ErrNewer)
	case !hmac.Equal(found.Proof, j.identityOf(found.Journal).Proof):
		return ErrWrongKey
	case j.At.Journal != "" && j.At.Journal != found.Journal:
		return errors.New("this replica's database is a copy of another store than that in etcd; check --etcd-prefix, or remove the database to copy this one")
	case head.Index < j.At.Index || head.Index == j.At.Index && head != j.At:
		return ErrForked
	}
	return nil
}
