//go:build e2e

package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
)

// cluster is one shared store.
type cluster struct {
	t *testing.T
	Etcd
	// adjust is given each store before its writer starts.
	adjust func(*Store)
}

func newCluster(t *testing.T, etcd *etcdtest.Member) *cluster {
	return &cluster{t, Etcd{Endpoints: []string{etcd.URL}, Prefix: "/" + rand.Text(), Key: bytes.Repeat([]byte{7}, 32), Compact: true, Begin: true}, func(*Store) {}}
}

func (c *cluster) join(name string) *fixture {
	etcd, adjust := c.Etcd, c.adjust
	return openFixture(c.t, tempPath(c.t), func(s *Store) error {
		err := s.join(c.t.Context(), etcd, Replica{Name: name})
		if err == nil {
			adjust(s)
		}
		return err
	})
}

// current makes the replica apply the whole journal, and activate its definitions.
func (f *fixture) current() *fixture {
	f.t.Helper()
	f.must(f.Sync(f.t.Context()))
	f.serve()
	return f
}

func (f *fixture) eventually(what string, done func() bool) {
	f.t.Helper()
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(time.Minute); !done(); <-tick.C {
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestConformanceOnEtcd(t *testing.T) {
	etcd := etcdtest.Start(t, "http")
	conformance(t, func(t *testing.T) *fixture { return newCluster(t, etcd).join("a") })
	// The same, where all that is reopened comes from etcd and not from the replica's copy.
	t.Run("with the copy lost", func(t *testing.T) {
		conformance(t, func(t *testing.T) *fixture {
			f := newCluster(t, etcd).join("a")
			f.forgetful = true
			return f
		})
	})
}

func TestReplicasThatContendLoseNothingAndNoneStarves(t *testing.T) {
	c := newCluster(t, etcdtest.Start(t, "http"))
	c.adjust = func(s *Store) { s.shared.journal.CheckpointEvery = 64 << 10 }
	replicas := []*fixture{c.join("a"), c.join("b"), c.join("c")}
	var all sync.WaitGroup
	var made atomic.Int64
	var done atomic.Bool
	for _, f := range replicas[:2] {
		for range 4 {
			all.Go(func() {
				for !done.Load() {
					if err := f.Update(t.Context(), func(tx *Tx) error { return tx.Reprovision(declaredMAC, "", nil) }); err == nil {
						made.Add(1)
					} else if !errors.Is(err, ErrBehind) {
						t.Error(err)
					}
				}
			})
		}
	}
	last := replicas[2]
	last.eventually("some checkpoints", func() bool { return made.Load() > 500 })
	err := last.Update(t.Context(), func(tx *Tx) error { // which takes far longer than theirs
		for i := range 6 {
			tx.PutToken(Token{Name: fmt.Sprint(i), Digest: fmt.Sprintf("%x", noise(512<<10))})
		}
		return nil
	})
	done.Store(true)
	all.Wait()
	last.must(err)
	if attempt := last.current().machine(declaredMAC).Attempt; int64(attempt) != 1+made.Load() || replicas[0].Health().Conflicts == 0 {
		t.Errorf("%d were acknowledged, the attempt is %d, and the first had %d conflicts", made.Load(), attempt, replicas[0].Health().Conflicts)
	}
	replicas[0].current().expect(last.dump())
	replicas[1].current().expect(last.dump())
}

func TestHistoryIsBoundedAndALateReplicaCatchesUp(t *testing.T) {
	etcd := etcdtest.Start(t, "http")
	c := newCluster(t, etcd)
	c.adjust = func(s *Store) { s.shared.journal.CheckpointEvery = 32 << 10 }
	a, late := c.join("a"), c.join("late")
	a.must(a.Update(t.Context(), changeEverything))
	late.current().stop()
	a.update(func(tx *Tx) {
		tx.DeleteToken("ci")
		tx.DeleteDocument(definitions.KindIgnition.Ref("config"))
	})
	for range 300 {
		a.must(a.Update(t.Context(), func(tx *Tx) error { return tx.Reprovision(declaredMAC, "", nil) }))
		a.eventually("the checkpoint", func() bool { return !a.shared.checkpointing.Load() })
	}
	client := etcd.Client(clientv3.Config{})
	keys, err := client.Get(t.Context(), c.Prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	a.must(err)
	if _, err := client.Get(t.Context(), c.Prefix, clientv3.WithRev(keys.Header.Revision-100)); keys.Count > 45 || err == nil {
		t.Errorf("etcd has %d keys, and an old revision gave the error %v", keys.Count, err)
	}
	late.open()
	late.expect(a.dump())

	// Its watch goes on through more compactions, and a restart of etcd.
	etcd.Stop()
	etcd.Start()
	_, woken := late.startWait(t.Context(), GateTopic("control"))
	a.eventually("a write", func() bool {
		return a.Update(t.Context(), func(tx *Tx) error { return tx.Reset("control", false, nil) }) == nil
	})
	<-woken
}

func TestALargeWriteIsAtomicAndUnreadableInEtcd(t *testing.T) {
	etcd := etcdtest.Start(t, "http")
	c := newCluster(t, etcd)
	a, b := c.join("a"), c.join("b")
	const secret = "k3yMaterial-Zq8vNw41xTp"
	a.update(func(tx *Tx) { tx.PutToken(Token{Name: secret}) })
	written := make(chan error, 1)
	go func() { written <- a.try(putLargeDocuments) }()
	b.eventually("the documents", func() bool {
		arrived, err := b.Pending()
		if n := len(arrived.Documents); err != nil || n != 0 && n != largeDocuments {
			t.Fatalf("%d are pending, with error %v", n, err)
		}
		return arrived.Any()
	})
	a.must(<-written)
	all, err := etcd.Client(clientv3.Config{}).Get(t.Context(), "", clientv3.WithPrefix())
	a.must(err)
	parts := 0
	for _, kv := range all.Kvs {
		parts += strings.Count(string(kv.Key), "/parts/")
		if bytes.Contains(kv.Value, []byte(secret)) || !bytes.HasPrefix(kv.Key, []byte(c.Prefix+"/")) {
			t.Errorf("%s is outside the prefix, or can be read", kv.Key)
		}
	}
	if parts < 6 {
		t.Errorf("it took %d parts, so it was not past etcd's limit", parts)
	}
}

// report enrols a machine if need be, and reports that its files are right.
func (f *fixture) report(mac groups.MAC) (action lifecycle.Action) {
	f.t.Helper()
	f.must(f.Update(f.t.Context(), func(tx *Tx) error {
		labels := groups.Labels{"mac": string(mac)}
		err := tx.Enrol(lifecycle.Enrolment{Labels: labels, Key: "key"})
		answer, reportErr := tx.Report(mac, "key", lifecycle.Report{Turn: tx.Records.Machine(mac).Node.Turn, Measured: true, Laid: tx.Snapshot().Match(labels).Manifest.Revision()})
		action = answer.Action
		return errors.Join(err, reportErr)
	}))
	return action
}

func TestTheGateGoesByEachReplicasOwnClock(t *testing.T) {
	etcd := etcdtest.Start(t, "http")
	for _, skew := range []time.Duration{-time.Hour, 90 * time.Second, time.Hour} {
		c := newCluster(t, etcd)
		var passed atomic.Int64
		join := func(name string, skew time.Duration) *fixture {
			c.adjust = func(s *Store) {
				s.now = func() time.Time { return time.Now().Add(skew + time.Duration(passed.Load())) }
				s.shared.lastCurrent = s.now()
			}
			f := c.join(name)
			f.defined.Add(&definitions.Bootstrap{Bootstrap: lifecycle.Bootstrap{ID: "control", Members: 2, Command: "apply"}})
			f.defined.Add(&definitions.Group{Group: groups.Group{ID: "all", Profile: "node", Bootstrap: "control", Release: groups.ReleaseAlways}})
			return f.current()
		}
		wrong, right := join("wrong", skew), join("right", 0)
		wrong.report(strangerMAC(1))
		right.current()
		passed.Add(int64(90 * time.Second)) // by its stamp, the report may now look fresh
		if action := right.report(strangerMAC(2)); action != lifecycle.Wait {
			t.Errorf("with a clock off by %s, an old report opened the gate", skew)
		}
		wrong.report(strangerMAC(3)) // which has the grant, if it has heard in time
		right.report(strangerMAC(2))
		if action := wrong.report(strangerMAC(3)); action != lifecycle.Run && right.report(strangerMAC(2)) != lifecycle.Run {
			t.Errorf("with a clock off by %s, fresh reports did not open the gate", skew)
		}
	}
}

func TestAWriteInDoubtTakesEffectEverywhereOrNowhere(t *testing.T) {
	c := newCluster(t, etcdtest.Start(t, "http"))
	a, b := c.join("a"), c.join("b")
	a.current().disk.full.Store(true) // so etcd has the entry, and this replica cannot keep it
	if err := a.Update(t.Context(), func(tx *Tx) error { return tx.Reprovision(declaredMAC, "", nil) }); !errors.Is(err, ErrInDoubt) {
		t.Fatalf("got error %v, want ErrInDoubt", err)
	}
	a.disk.full.Store(false)
	a.eventually("it to recover", func() bool { return a.Health().Err == nil })
	a.current().expect(b.current().dump())
	if a.machine(declaredMAC).Attempt != 2 {
		t.Errorf("the record is %+v", a.machine(declaredMAC))
	}
}

func TestAReplicaNeverFollowsAnEtcdThatHasLostRecords(t *testing.T) {
	etcd := etcdtest.Start(t, "http")
	c := newCluster(t, etcd)
	a, old := c.join("a"), filepath.Join(t.TempDir(), "old")
	etcd.Stop()
	a.must(os.CopyFS(old, os.DirFS(etcd.Folder)))
	etcd.Start()
	a.eventually("a write", func() bool { return a.Update(t.Context(), changeEverything) == nil })
	for _, loss := range []struct{ from, says string }{{t.TempDir(), "has nothing below"}, {old, "gone back"}} {
		etcd.Stop()
		a.must(errors.Join(os.RemoveAll(etcd.Folder), os.CopyFS(etcd.Folder, os.DirFS(loss.from))))
		etcd.Start()
		a.reopen()
		if err := a.Update(t.Context(), changeEverything); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), loss.says) || a.machine(declaredMAC) == nil {
			t.Errorf("got error %v, want one that says %q, and the records kept", err, loss.says)
		}
	}

	// Nor once a replica that cannot tell has gone on from there, and trimmed the fork away.
	c.adjust = func(s *Store) { s.shared.journal.CheckpointEvery = 4 << 10 }
	unaware := c.join("unaware")
	for range 20 {
		unaware.update(func(tx *Tx) { tx.PutToken(Token{Name: rand.Text()}) })
		unaware.eventually("the checkpoint", func() bool { return !unaware.shared.checkpointing.Load() })
	}
	a.reopen()
	if a.Sync(t.Context()) == nil || a.machine(declaredMAC) == nil {
		t.Error("it has followed, and lost its records")
	}
}

func TestEveryBucketIsFollowedAndCheckpointed(t *testing.T) {
	etcd := etcdtest.Start(t, "http")
	forEachBucket(t, func(t *testing.T, b *bucket) {
		t.Parallel()
		c := newCluster(t, etcd)
		c.Compact = false // the clusters share one etcd
		writer, follower, late := c.join("writer"), c.join("follower"), c.join("late")
		late.current()
		for _, keep := range []bool{true, false} {
			late.stop()
			writer.current().update(sampleOf(t, b, keep))
			want := writer.contents(b)
			follower.current().expectContents(b, want)

			// Each checkpoint drops the entries before the last one, so the second leaves late only a checkpoint.
			for range 2 {
				writer.update(func(tx *Tx) { tx.delete(metaBucket, []byte("filler")) })
				writer.checkpoint()
				writer.must(writer.Health().TrimErr)
			}
			late.open()
			late.expectContents(b, want)
		}
	})
}
