//go:build e2e

package store

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	"github.com/pilotlight-boot/pilotlight/store/internal/journal"
)

// inFormat1 returns a store of format 1, in which the first version has registered these replicas.
func inFormat1(t *testing.T, etcd *etcdtest.Member, names ...string) *cluster {
	c := newCluster(t, etcd)
	records := metaWrite(formatKey, "1").appendTo(nil)
	for _, name := range names {
		records = write{replicas.bucket, []byte(name), []byte(`{"name": "` + name + `"}`)}.appendTo(records)
	}
	j, err := c.open(journal.Position{})
	if err == nil {
		defer j.Close()
		_, err = j.Create(t.Context(), func(to io.Writer) error {
			_, err := to.Write(records)
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestReplicasRaiseTheFormatOnlyWhenTheyMust(t *testing.T) {
	etcd := etcdtest.Start(t, "http")
	for name, raise := range map[string]func(*cluster, *fixture){
		"the last is upgraded": func(c *cluster, _ *fixture) { c.join("c") },
		"the last is forgotten": func(_ *cluster, b *fixture) {
			_, err := b.ForgetReplica(b.t.Context(), "", "c")
			b.must(err)
		},
		"a new bucket is written": func(_ *cluster, b *fixture) { b.update(sampleOf(b.t, extras.bucket, true)) },
	} {
		t.Run(name, func(t *testing.T) {
			c := inFormat1(t, etcd, "a", "b", "c")
			a, b := c.join("a"), c.join("b")
			a.reopen()
			a.must(a.Update(t.Context(), changeEverything))
			_, err := os.Stat(a.path + ".format1")
			if err != nil || a.format() != "1" || b.current().format() != "1" {
				t.Fatalf("while c is old the formats are %s and %s; the copy gave error %v", a.format(), b.format(), err)
			}
			raise(c, b)
			if a.current().format() != "2" || b.current().format() != "2" {
				t.Errorf("the formats are %s and %s", a.format(), b.format())
			}
			a.expect(b.dump())
		})
	}
}

func TestAReplicaThatMeetsANewerVersionsWriteGoesOutOfService(t *testing.T) {
	etcd := etcdtest.Start(t, "http")
	for says, newer := range map[string]write{
		"it has format 3":           metaWrite(formatKey, "3"),
		`it has the bucket "later"`: {unknownBucket, []byte("key"), []byte("{}")},
	} {
		c := newCluster(t, etcd)
		old := c.join("old")
		j, err := c.open(journal.Position{})
		old.must(err)
		defer j.Close()
		skip := func(journal.Batch) error { return nil }
		old.must(j.Read(t.Context(), skip))
		token := write{tokens.bucket, []byte("ci"), []byte(`{"name": "ci"}`)}
		at, _, err := j.Append(t.Context(), newer.appendTo(token.appendTo(nil)))
		old.must(err)

		for range 2 { // before and after a restart
			for _, err := range []error{old.try(func(tx *Tx) { tx.DeleteToken("ci") }), old.Current(t.Context(), func(View) {}), old.Health().Err} {
				if !errors.Is(err, ErrUnavailable) || Reason(err) != errOutdated.text || !strings.Contains(err.Error(), says) ||
					!strings.HasSuffix(err.Error(), "run the newer version that wrote it") {
					t.Errorf("got error %v, want one that says %q and the remedy", err, says)
				}
			}
			old.Read(func(v View) {
				if v.InService() || len(v.Tokens()) > 0 {
					t.Errorf("it is in service, or has applied part of the entry: %v", v.Tokens())
				}
			})
			old.reopen()
		}
		if err := j.Read(t.Context(), skip); err != nil || j.At != at {
			t.Errorf("the journal has moved from %s to %s, with error %v", at, j.At, err)
		}
	}
}
