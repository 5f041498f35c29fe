package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testKey(b byte) []byte { return bytes.Repeat([]byte{b}, 32) }

func openJournal(t *testing.T, config Config, at Position) *Journal {
	j, err := Open(config, at)
	must(t, err)
	t.Cleanup(j.Close)
	return j
}

func TestAnEntryOpensOnlyWithItsKeyAndInItsPlace(t *testing.T) {
	const secret = "a secret of the cluster"
	j := openJournal(t, Config{Key: testKey(1)}, Position{})
	packed, err := j.pack(t.Context(), header{Position: Position{"journal", 7, "id", 100}, Previous: "before"}, []byte(secret))
	must(t, err)
	_, body, err := j.unpack(t.Context(), []byte(packed))
	must(t, err)
	if got, _ := io.ReadAll(body); string(got) != secret || strings.Contains(packed, secret) {
		t.Fatalf("%q opens as %q", packed, got)
	}

	h, sealed, err := readHeader([]byte(packed))
	must(t, err)
	again, err := j.pack(t.Context(), h, []byte(secret))
	must(t, err)
	if strings.Contains(again, string(sealed[:j.cipher.NonceSize()])) {
		t.Error("a nonce was used twice")
	}
	moved := func(change func(*header)) string {
		h := h
		change(&h)
		line, _ := json.Marshal(h)
		return string(line) + "\n" + string(sealed)
	}
	flipped := []byte(packed)
	flipped[len(flipped)-1] ^= 1
	for name, value := range map[string]string{
		"another journal":     moved(func(h *header) { h.Journal = "other" }),
		"another index":       moved(func(h *header) { h.Index++ }),
		"another id":          moved(func(h *header) { h.ID = "other" }),
		"another weight":      moved(func(h *header) { h.Total++ }),
		"another predecessor": moved(func(h *header) { h.Previous = "other" }),
		"another name":        moved(func(h *header) { h.Name = "other" }),
		"marked as zipped":    moved(func(h *header) { h.Zipped = true }),
		"a flipped bit":       string(flipped),
		"a short body":        packed[:len(packed)-len(sealed)+3],
		"no header":           "text",
	} {
		if _, _, err := j.unpack(t.Context(), []byte(value)); !errors.Is(err, errDamaged) {
			t.Errorf("%s: got error %v, want errDamaged", name, err)
		}
	}
	other := openJournal(t, Config{Key: testKey(2)}, Position{})
	if _, _, err := other.unpack(t.Context(), []byte(packed)); !errors.Is(err, errDamaged) {
		t.Errorf("another key gave error %v", err)
	}
}

func TestAReplicaReadsOnlyTheJournalThatItHasBeenReading(t *testing.T) {
	at := Position{Journal: "ours", Index: 5, ID: "five"}
	j := openJournal(t, Config{Key: testKey(1), Prefix: "/p"}, at)
	stored := func(format int, journal string, proof []byte) []byte {
		value, _ := json.Marshal(identity{format, journal, proof})
		return value
	}
	ours := stored(format, "ours", j.proof("ours"))
	for name, test := range map[string]struct {
		identity []byte
		head     Position
		says     string
	}{
		"up to date":      {ours, at, ""},
		"behind":          {ours, Position{Journal: "ours", Index: 6}, ""},
		"absent":          {nil, at, "etcd has nothing below /p/"},
		"damaged":         {[]byte("{"), at, errDamaged.Error()},
		"a newer format":  {stored(format+1, "ours", j.proof("ours")), at, ErrNewer.Error()},
		"another key":     {stored(format, "ours", []byte("proof")), at, ErrWrongKey.Error()},
		"another journal": {stored(format, "theirs", j.proof("theirs")), at, "a copy of another store"},
		"rewound":         {ours, Position{Journal: "ours", Index: 4}, ErrForked.Error()},
		"and grown again": {ours, Position{Journal: "ours", Index: 5, ID: "another"}, ErrForked.Error()},
	} {
		err := j.checkIdentity(test.identity, test.head)
		if (err == nil) != (test.says == "") || err != nil && !strings.Contains(err.Error(), test.says) {
			t.Errorf("%s: got error %v, want %q", name, err, test.says)
		}
	}
}
