package promises_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/backup"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// testdata/format1 has a database with every kind of record, the same as a backup's records
// and as etcd's keys, and what the API then answered. Those files never change. Beside them
// go the blob and the adopted file that the records name. Format 2 has the same records, so the
// migration of these files covers it too.

const (
	format1Kernel  = "a kernel"
	format1Adopted = "{\n\t\"id\": \"adopted\"\n}"
	format1Token   = "pilotlight_A-STAND-IN-FOR-A-TOKEN"
	format1NodeKey = "a-stand-in-for-the-key-of-a-node-1"
)

func format1File(t *testing.T, name string) string {
	r, err := gzip.NewReader(strings.NewReader(st.Read(t, filepath.Join("testdata/format1", name+".gz"))))
	st.Must(t, err)
	data, err := io.ReadAll(r)
	st.Must(t, err)
	return string(data)
}

func format1Server(t *testing.T) *st.Server {
	s := st.New(t, st.Files{"profiles/adopted.json": format1Adopted})
	s.Config.RPCHold = time.Hour
	st.Write(t, s.Config.StatePath, st.Files{"blobs/" + st.Digest(format1Kernel): format1Kernel})
	_, err := keys.OpenAuthority(s.Config.StatePath) // the fixtures contain no private key
	st.Must(t, err)
	return s
}

// lacks returns the first place where got does not have what want has. It may have more fields.
func lacks(want, got any, place string) string {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			if missing := lacks(value, fields[name], place+"."+name); missing != "" {
				return missing
			}
		}
		return ""
	case []any:
		items, _ := got.([]any)
		for i := 0; i < len(want) && len(items) == len(want); i++ {
			if missing := lacks(want[i], items[i], fmt.Sprint(place, ".", i)); missing != "" {
				return missing
			}
		}
		if len(items) == len(want) {
			return ""
		}
	}
	if reflect.DeepEqual(want, got) {
		return ""
	}
	return fmt.Sprintf("%s is %v, and was %v", place, got, want)
}

func expectFormat1(t *testing.T, s *st.Server) {
	var answers map[string]any
	st.Must(t, json.Unmarshal([]byte(st.Read(t, "testdata/format1/answers.json")), &answers))
	for route, want := range answers {
		var got any
		st.Must(t, json.Unmarshal([]byte(s.API("GET", route, "").Body), &got))
		if missing := lacks(want, got, route); missing != "" {
			t.Error(missing)
		}
	}
	st.Contains(t, s.API("GET", "/status", "", "Authorization", "Bearer "+format1Token).Body, "was adopted", "deleted through Matchbox's API")
	st.Contains(t, s.Get("/assets/os/kernel").Body, format1Kernel)
	st.Contains(t, s.Get("/ipxe?mac="+st.MAC(4)).Body, "from its disk")

	// The holder, with the key that it had, is given the same grant and finishes.
	holder := s.Node(st.MAC(1), "127.0.0.1")
	holder.Credential = "Bearer " + st.MAC(1) + "/" + format1NodeKey
	st.Must(t, holder.StepUntil(t.Context(), "ready"))
	if holder.Succeeded != "4f2116ddf1efabadc563d415" {
		t.Errorf("its grant has become %s", holder.Succeeded)
	}
}

func TestAFormat1DatabaseOpensWhole(t *testing.T) {
	s := format1Server(t)
	old := format1File(t, "pilotlight.db")
	st.Write(t, s.Config.StatePath, st.Files{"pilotlight.db": old})
	s.Start()
	s.Stop()
	s.Start() // from the migrated file
	if st.Read(t, filepath.Join(s.Config.StatePath, "pilotlight.db.format1")) != old {
		t.Error("the copy that the migration kept is not the old file")
	}
	expectFormat1(t, s)
}

// The archive is put together here, as a whole one would have a private key in it.
func TestAFormat1BackupRestoresWhole(t *testing.T) {
	folder := t.TempDir()
	_, err := keys.OpenAuthority(folder)
	st.Must(t, err)
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	archive := tar.NewWriter(zipped)
	for _, entry := range [][2]string{
		{"pilotlight-backup.json", `{"format":1,"version":"v0.1.0","taken":"2026-12-25T18:00:00Z"}`}, {"records", format1File(t, "records")},
		{"keys/ca.key", st.Read(t, folder+"/ca.key")}, {"keys/ca.crt", st.Read(t, folder+"/ca.crt")}, {"keys/admin.token", keys.NewToken()},
		{"blobs/" + st.Digest(format1Kernel), format1Kernel},
	} {
		st.Must(t, archive.WriteHeader(&tar.Header{Name: entry[0], Size: int64(len(entry[1]))}))
		_, err = archive.Write([]byte(entry[1]))
		st.Must(t, err)
	}
	st.Must(t, archive.Close())
	st.Must(t, zipped.Close())
	s := format1Server(t)
	st.Must(t, os.RemoveAll(s.Config.StatePath))
	_, err = backup.Restore{Folders: statedir.Folders{State: s.Config.StatePath, Keys: s.Config.StatePath}}.From(t.Context(), &file)
	st.Must(t, err)
	s.Start()
	expectFormat1(t, s)
}
