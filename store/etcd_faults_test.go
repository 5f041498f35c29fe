//go:build e2e

package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/time/rate"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
)

func TestNothingEntersTheJournalThatCannotBeApplied(t *testing.T) {
	t.Parallel()
	c := newCluster(t, etcdtest.Start(t, "http"))
	a, b := c.join("a"), c.join("b")
	unstorableWriteIsRefused(a)
	if a.try(func(tx *Tx) { tx.write(write{machinesBucket, []byte(declaredMAC), []byte("{")}) }) == nil {
		t.Error("a record that cannot be read was taken")
	}
	// This is what the first version appended.
	v := definitions.Vacancy{Ref: definitions.KindGroup.Ref("g"), Selector: groups.Labels{"a": strings.Repeat("x", 33_000)}}
	value, _ := json.Marshal(v)
	done := make(chan error)
	a.tasks <- func() {
		err := a.catchUp(a.shared.journal.Read)
		_, _, appendErr := a.shared.journal.Append(t.Context(), write{vacancies.bucket, []byte(v.Ref.Key() + "\n" + v.Selector.Query()), value}.appendTo(nil))
		done <- errors.Join(err, appendErr)
	}
	a.must(<-done)
	if _, found := b.current().Vacancies()[v.Key()]; !found {
		t.Error("the vacancy is not under its key")
	}
}

func TestOnlyAWriteEndsANospaceAlarm(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t, "http", "--quota-backend-bytes=2000000")
	f, client := newCluster(t, etcd).join("a"), etcd.Client(clientv3.Config{})
	for err := error(nil); err == nil; {
		_, err = client.Put(t.Context(), "ballast", string(noise(200_000)))
	}
	err := f.Update(t.Context(), changeEverything)
	for range 3 {
		f.tasks <- func() { f.probe(true) }
		f.tasks <- func() {}
		if health := f.Health().Err; health == nil || !strings.Contains(Reason(health)+Reason(err), "NOSPACE alarmetcd is full") {
			t.Fatalf("the write got %v, and then the store's health is %v", err, health)
		}
	}
	etcd.Stop()
	etcd.AddFlags("--quota-backend-bytes=20000000")
	etcd.Start()
	f.eventually("the alarm's end", func() bool {
		_, err := client.AlarmDisarm(t.Context(), &clientv3.AlarmMember{})
		return err == nil && f.Health().Err == nil
	})
	f.must(f.Update(t.Context(), changeEverything))
}

// slowLink returns the URL of a relay that passes etcd's answers at that many bytes a second.
func slowLink(t *testing.T, to string, speed rate.Limit) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	limiter := rate.NewLimiter(speed, 32<<10)
	relay := func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", strings.TrimPrefix(to, "http://"))
		if err != nil {
			return
		}
		defer far.Close()
		go func() { _, _ = io.Copy(far, near) }()
		for buf := make([]byte, 32<<10); err == nil; {
			var n int
			n, err = far.Read(buf)
			err = errors.Join(err, limiter.WaitN(t.Context(), n))
			_, _ = near.Write(buf[:n])
		}
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			go relay(near)
		}
	}()
	return "http://" + l.Addr().String()
}

func TestAReplicaJoinsOverASlowLink(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t, "http")
	c := newCluster(t, etcd)
	a := c.join("a")
	for i := range 40 {
		a.update(func(tx *Tx) { tx.PutDocument(document(definitions.KindIgnition.Ref(fmt.Sprint(i)), noise(200_000))) })
	}
	c.Endpoints = []string{slowLink(t, etcd.URL, 20e6/8)}
	if b := c.join("b"); len(b.documents) != 40 {
		t.Errorf("it has %d documents", len(b.documents))
	}
}

func TestReplicasShareRepeatedReportsOutsideTheJournal(t *testing.T) {
	t.Parallel()
	c := newCluster(t, etcdtest.Start(t, "http"))
	var passed atomic.Int64
	c.adjust = func(s *Store) { s.now = func() time.Time { return time.Now().Add(time.Duration(passed.Load())) } }
	a, b := c.join("a").withGate(2), c.join("b").withGate(2)
	first := a.enrol(1)
	a.hear(first)
	repeat := func(between func()) (commits uint64) {
		commits = a.Health().Commits
		for range 10 {
			passed.Add(int64(10 * time.Second))
			between()
			a.hear(first)
		}
		return a.Health().Commits - commits
	}
	if commits := repeat(func() {}); commits != 10 {
		t.Errorf("with a replica that does not ask, ten repeats made %d commits", commits)
	}
	b.current()
	share := func() { b.must(b.HeardElsewhere(a.HeardWithin(time.Minute, "b"), b.now())) }
	if commits := repeat(share); commits != 0 {
		t.Errorf("with a replica that asks, ten repeats made %d commits", commits)
	}
	if b.hear(b.enrol(2)).Action != lifecycle.Run {
		t.Error("the other replica does not count the member")
	}
}

func TestLimitOfTheWaitForEtcd(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t, "http")
	f := newCluster(t, etcd).join("a")
	for pause, outlasted := range map[time.Duration]bool{time.Second: true, 9 * time.Second: false} {
		f.eventually("etcd", func() bool { return f.Sync(t.Context()) == nil })
		resumed := etcd.Pause(pause)
		if err := f.Sync(t.Context()); (err == nil) != outlasted {
			t.Errorf("a pause of %s gives %v", pause, err)
		}
		<-resumed
	}
}
