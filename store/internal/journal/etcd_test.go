//go:build e2e

package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
)

// replica is a journal with the state that it has read: all the bodies, one after another.
type replica struct {
	*Journal
	t           *testing.T
	client      *etcd.Client
	state       string
	checkpoints int
}

func writeText(text string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}
}

// create returns the first replica of a new journal, whose state is "start".
func create(t *testing.T, member *etcdtest.Member) *replica {
	config := Config{Endpoints: []string{member.URL}, Prefix: "/" + rand.Text(), Key: testKey(1)}
	r := &replica{Journal: openJournal(t, config, Position{}), t: t, client: member.Client(etcd.Config{})}
	_, err := r.Create(t.Context(), writeText("start"))
	must(t, err)
	r.expect("start")
	return r
}

// peer returns another replica at the same position.
func (r *replica) peer() *replica {
	return &replica{Journal: openJournal(r.t, r.config, r.At), t: r.t, client: r.client, state: r.state}
}

func (r *replica) apply(b Batch) error {
	body, err := io.ReadAll(b.Body)
	if b.IsCheckpoint {
		r.state = ""
		r.checkpoints++
	}
	r.state += string(body)
	return err
}

func (r *replica) expect(want string) {
	r.t.Helper()
	must(r.t, r.Read(r.t.Context(), r.apply))
	if r.state != want {
		r.t.Fatalf("the state is %.80q, want %.80q", r.state, want)
	}
}

func (r *replica) try(body string) (checkpointDue bool, _ error) {
	at, due, err := r.Append(r.t.Context(), []byte(body))
	if err == nil {
		r.At, r.state = at, r.state+body
	}
	return due, err
}

func (r *replica) write(body string) (checkpointDue bool) {
	r.t.Helper()
	due, err := r.try(body)
	must(r.t, err)
	return due
}

func (r *replica) conflicts(body string) {
	r.t.Helper()
	if _, err := r.try(body); !errors.Is(err, ErrConflict) {
		r.t.Fatalf("got error %v, want ErrConflict", err)
	}
}

func (r *replica) awaitTurn(within time.Duration) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), within)
	defer cancel()
	return r.AwaitTurn(ctx, r.apply)
}

func (r *replica) storeCheckpoint() {
	r.t.Helper()
	must(r.t, r.Checkpoint(r.t.Context(), func(w io.Writer) (Position, error) { return r.At, writeText(r.state)(w) }))
}

func (r *replica) keys(name string) []*keyValue {
	got, err := r.client.Get(r.t.Context(), r.key(name), etcd.WithPrefix())
	must(r.t, err)
	return got.Kvs
}

func (r *replica) put(key, value string) {
	_, err := r.client.Put(r.t.Context(), key, value)
	must(r.t, err)
}

func TestOnEtcd(t *testing.T) {
	member := etcdtest.Start(t, "http")
	for name, test := range map[string]func(*testing.T, *replica){
		"a journal is created once":               createdOnce,
		"entries are read in order":               readInOrder,
		"a writer that is behind appends nothing": behindAppendsNothing,
		"tampering stops a reader":                tamperingStopsAReader,
		"a fork is never followed":                forkIsNeverFollowed,
		"a large entry is stored in parts":        largeEntry,
		"checkpoints trim the history":            checkpointsTrim,
		"checkpoints come due by weight":          checkpointsComeDue,
		"writers take turns":                      writersTakeTurns,
		"only a silent writer loses its place":    silentWriterLosesItsPlace,
		"a notice must be read":                   noticeMustBeRead,
		"a member that is down is passed over":    downMemberIsPassedOver,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, create(t, member))
		})
	}
}

func createdOnce(t *testing.T, a *replica) {
	if id, err := a.Create(t.Context(), writeText("again")); id != "" || err != nil {
		t.Errorf("a second Create gave %q and error %v", id, err)
	}
	config := a.config
	config.Key = testKey(2)
	if err := openJournal(t, config, Position{}).Read(t.Context(), a.apply); !errors.Is(err, ErrWrongKey) {
		t.Errorf("another key gave error %v", err)
	}
	config.Prefix += "-other"
	if exists, err := openJournal(t, config, Position{}).Exists(t.Context()); exists || err != nil {
		t.Errorf("another prefix has a journal: %t, with error %v", exists, err)
	}
}

func readInOrder(t *testing.T, a *replica) {
	b := a.peer()
	for i := range mostEntries + 2 {
		a.write(fmt.Sprint(",", i))
	}
	refused, before := errors.New("the disk is full"), b.At
	if err := b.Read(t.Context(), func(Batch) error { return refused }); !errors.Is(err, refused) || b.At != before {
		t.Errorf("a refused batch gave error %v, and moved the position to %s", err, b.At)
	}
	b.expect(a.state)

	select {
	case <-b.Changed:
	default:
	}
	a.write(",last")
	select {
	case <-b.Changed:
	case <-time.After(time.Minute):
		t.Error("the reader was not told of an entry")
	}
}

func behindAppendsNothing(t *testing.T, a *replica) {
	b := a.peer()
	a.write(",a")
	b.conflicts(",stale")
	must(t, b.awaitTurn(time.Minute))
	b.write(",b")
	a.expect("start,a,b")

	// A replica that missed its own entry must not write that index again.
	_, _, err := a.Append(t.Context(), []byte(",once"))
	must(t, err)
	a.conflicts(",once")
	a.expect("start,a,b,once")
}

func tamperingStopsAReader(t *testing.T, a *replica) {
	b := a.peer()
	a.write(",one")
	a.write(",two")
	log := a.keys(logKey)
	first := string(log[0].Value)
	for _, forged := range []string{first[:len(first)-1], string(log[1].Value), ""} {
		a.put(string(log[0].Key), forged)
		if err := b.Read(t.Context(), b.apply); err == nil || b.state != "start" {
			t.Errorf("it read %q, with error %v", b.state, err)
		}
	}
	_, err := a.client.Delete(t.Context(), string(log[0].Key))
	must(t, err)
	if err := b.Read(t.Context(), b.apply); !errors.Is(err, errDamaged) {
		t.Errorf("with an entry missing it read %q, with error %v", b.state, err)
	}
	a.put(string(log[0].Key), first)
	b.expect("start,one,two")
}

func forkIsNeverFollowed(t *testing.T, a *replica) {
	b := a.peer()
	a.write(",lost")
	a.put(a.key(headKey), b.At.String()) // as when etcd is restored
	for _, body := range []string{",two", ",three", ",four"} {
		if err := a.Read(t.Context(), a.apply); !errors.Is(err, ErrForked) {
			t.Errorf("before %q it read %q, with error %v", body, a.state, err)
		}
		b.write(body)
	}
}

func largeEntry(t *testing.T, a *replica) {
	b, parts := a.peer(), len(a.keys(partsKey))
	noise := make([]byte, 4*partBytes) // above etcd's limit on a request, even when zipped
	rand.Read(noise)
	a.conflicts(string(noise)) // it waits for its turn before it stores any part
	if got := len(a.keys(partsKey)); got != parts {
		t.Errorf("%d parts were stored out of turn", got-parts)
	}
	must(t, a.awaitTurn(time.Minute))
	a.write(string(noise))
	a.write(strings.Repeat("z", zipFrom))
	if zipped := a.keys(logKey)[1].Value; len(zipped) > zipFrom/10 {
		t.Errorf("a repetitive entry takes %d bytes", len(zipped))
	}

	part := a.keys(partsKey)[parts+1]
	_, err := a.client.Delete(t.Context(), string(part.Key))
	must(t, err)
	if err := b.Read(t.Context(), b.apply); err == nil || b.state != "start" {
		t.Errorf("with a part missing it read %d bytes, with error %v", len(b.state), err)
	}
	a.put(string(part.Key), string(part.Value))
	b.expect(a.state)
}

func checkpointsTrim(t *testing.T, a *replica) {
	far := a.peer()
	a.write(",1")
	a.write(",2")
	a.storeCheckpoint()
	near := a.peer()
	a.write(",3")
	a.write(",4")
	a.storeCheckpoint()
	near.storeCheckpoint() // an older one changes nothing
	a.write(",5")
	if log := a.keys(logKey); len(log) != 4 {
		t.Errorf("%d entries are kept, want those from the previous checkpoint on", len(log))
	}
	near.expect(a.state)
	far.expect(a.state)
	if near.checkpoints != 0 || far.checkpoints != 1 {
		t.Errorf("near read %d checkpoints, and far %d", near.checkpoints, far.checkpoints)
	}
	if h, _, err := readHeader(a.keys(checkpointKey)[0].Value); err != nil || h.Index != a.At.Index-1 {
		t.Errorf("the checkpoint is at %d, with error %v", h.Index, err)
	}
}

func checkpointsComeDue(t *testing.T, a *replica) {
	a.CheckpointEvery = 3 * leastWeight
	var due []bool
	for _, body := range []string{"a", "b", "c", "d", strings.Repeat("e", 2*leastWeight)} {
		due = append(due, a.write(body))
	}
	if got := fmt.Sprint(due); got != "[false false true false true]" {
		t.Errorf("checkpoints were due at %s", got)
	}
}

func writersTakeTurns(t *testing.T, busy *replica) {
	first, second := busy.peer(), busy.peer()
	busy.write(",busy")
	first.conflicts(",first")
	second.conflicts(",second")
	busy.conflicts(",again") // although it has read everything
	second.expect("start,busy")
	second.conflicts(",second") // it keeps its place, behind first
	first.LeaveQueue(t.Context())
	busy.conflicts(",again")
	for _, r := range []*replica{second, busy} {
		must(t, r.awaitTurn(time.Minute))
		r.write(",turn")
	}
	if queue := busy.keys(queueKey); len(queue) > 0 {
		t.Errorf("%d writers are left in the queue", len(queue))
	}
}

func silentWriterLosesItsPlace(t *testing.T, a *replica) {
	slow := a.peer()
	a.write(",a")
	slow.conflicts(",slow")
	a.conflicts(",b")
	joined := a.keys(queueKey + slow.writer)[0].Version
	for deadline := time.Now().Add(time.Minute); a.keys(queueKey + slow.writer)[0].Version == joined; {
		if time.Now().After(deadline) {
			t.Fatal("a waiting writer sends no heartbeat")
		}
		pause(t.Context(), retryPause)
	}
	slow.dropPlace() // as in a crash
	began := time.Now()
	must(t, a.awaitTurn(time.Minute))
	if waited := time.Since(began); waited < turnLasts {
		t.Errorf("its place was taken after only %s", waited)
	}
	a.write(",b")
}

func noticeMustBeRead(t *testing.T, a *replica) {
	b := a.peer()
	must(t, b.Announce(t.Context(), "rewound"))
	a.conflicts(",unaware")
	must(t, a.awaitTurn(time.Minute))
	if a.Notice() != "rewound" || b.Notice() != "rewound" {
		t.Fatalf("the notices are %q and %q", a.Notice(), b.Notice())
	}
	a.write(",aware")
	b.expect("start,aware")
	if a.Notice() != "" || b.Notice() != "" {
		t.Errorf("after an entry the notices are %q and %q", a.Notice(), b.Notice())
	}
}

func downMemberIsPassedOver(t *testing.T, a *replica) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = listener.Close() }()
	go func() { // a member that drops every connection
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	config := a.config
	config.Endpoints = append([]string{"http://" + listener.Addr().String()}, config.Endpoints...)
	b := &replica{Journal: openJournal(t, config, Position{}), t: t}
	b.expect("start")
	b.write(",b")
	if b.members.endpoint(b.members.index) != a.config.Endpoints[0] {
		t.Error("it did not stay with the member that answered")
	}
}

// Compaction and authentication affect a whole etcd, so this test has its own.
func TestCompactionAndRefusedCredentials(t *testing.T) {
	t.Parallel()
	a := create(t, etcdtest.Start(t, "http", "--bcrypt-cost=4"))
	created := a.keys(identityKey)[0].CreateRevision
	for _, compact := range []bool{false, true} {
		a.config.Compact = compact
		a.write(",entry")
		a.storeCheckpoint()
		if _, err := a.client.Get(t.Context(), "key", etcd.WithRev(created)); errors.Is(err, rpctypes.ErrCompacted) != compact {
			t.Errorf("with Compact %t, an old revision gave error %v", compact, err)
		}
	}

	_, userErr := a.client.UserAdd(t.Context(), "root", "password")
	_, roleErr := a.client.UserGrantRole(t.Context(), "root", "root")
	_, err := a.client.AuthEnable(t.Context())
	must(t, errors.Join(userErr, roleErr, err))
	config := a.config
	config.Username, config.Password = "root", "typo"
	_, err = openJournal(t, config, Position{}).Exists(t.Context())
	if err == nil || !strings.Contains(err.Error(), config.Endpoints[0]) || !strings.Contains(err.Error(), "check --etcd-username") {
		t.Errorf("got error %v, want one that names the member and the remedy", err)
	}
}
