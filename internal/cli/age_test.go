package cli_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// ageKey is an identity, and its file.
type ageKey struct {
	*age.X25519Identity
	t    *testing.T
	file string
}

func newAgeKey(t *testing.T) ageKey {
	identity, err := age.GenerateX25519Identity()
	st.Must(t, err)
	return ageKey{identity, t, folder(t, st.Files{"key": "# created today\n" + identity.String() + "\n"}) + "/key"}
}

func (k ageKey) encrypt(text string) string {
	var out bytes.Buffer
	w, err := age.Encrypt(&out, k.Recipient())
	st.Must(k.t, err)
	_, err = io.WriteString(w, text)
	st.Must(k.t, errors.Join(err, w.Close()))
	return out.String()
}

func (k ageKey) armoured(text string) string {
	var out bytes.Buffer
	w := armor.NewWriter(&out)
	_, err := io.WriteString(w, k.encrypt(text))
	st.Must(k.t, errors.Join(err, w.Close()))
	return out.String()
}

func encryptedCluster(key ageKey, secret string) st.Files {
	return rack(1, st.Files{
		"bundles/pki.yaml":       "files: [{path: /etc/pki, source: pki/, decrypt: age}]",
		"bundles/pki/ca.key.age": key.encrypt(secret),
		"bundles/pki/large.age":  strings.ReplaceAll(key.armoured(strings.Repeat(secret, 50_000)), "\n", "\r\n"),
	})
}

// wantNowhere fails if any file below the folders has the text.
func wantNowhere(t *testing.T, text string, folders ...string) {
	t.Helper()
	for _, top := range folders {
		st.Must(t, filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && strings.Contains(st.Read(t, name), text) {
				t.Errorf("%s has %q", name, text)
			}
			return err
		}))
	}
}

func TestEveryCommandThatReadsADirectoryDecrypts(t *testing.T) {
	key, other := newAgeKey(t), newAgeKey(t)
	dir, s := folder(t, encryptedCluster(key, st.Secret)), st.Start(t, nil)
	term := at(t, s)
	for line, part := range map[string]string{
		"check " + dir: "fit to serve", "apply " + dir: "created", "explain --dir " + dir + " node1": "/etc/pki/ca.key\n",
		"render --show-contents " + dir + " node1": "0600", "rehearse " + dir: "is ready",
	} {
		term.run(line+" --age-identity "+key.file, 0, part)
		term.run(line+" --age-identity "+other.file, 1, "pki.yaml:1", `"pki/ca.key.age" was not encrypted to the key in `+other.file)
		if !strings.HasPrefix(line, "rehearse") {
			term.run(line, 1, "no key was given; pass --age-identity FILE")
		}
	}
	term.run("rehearse "+dir, 0, "stand-ins have taken the place")
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Contains(t, node.Files["/var/lib/pilotlight/manifest"], st.Digest(st.Secret)+"\t/etc/pki/ca.key\n")
}

func TestWhatCannotBeDecryptedIsNamed(t *testing.T) {
	key := newAgeKey(t)
	whole := key.encrypt(st.Secret)
	for want, c := range map[string]struct{ file, identity string }{
		"is not encrypted with age":   {st.Secret, key.file},
		"is damaged or cut short":     {whole[:len(whole)-1], key.file},
		"no such file":                {whole, key.file + ".absent"},
		"is not a private key":        {whole, folder(t, st.Files{"public": key.Recipient().String()}) + "/public"},
		"is a key; put it in a file":  {whole, key.String()},
		"is in the data directory, a": {whole, ""},
	} {
		dir := folder(t, encryptedCluster(key, "").With(st.Files{"bundles/pki/ca.key.age": c.file, "key.txt": key.String()}))
		if c.identity == "" {
			c.identity = dir + "/key.txt"
		}
		if out := at(t, nil).run("check "+dir+" --age-identity "+c.identity, 1, want); strings.Contains(out, st.Secret) ||
			strings.Contains(out, key.String()) {
			t.Errorf("a secret is in %s", out)
		}
	}
}

func TestLimitOfAnEncryptedFile(t *testing.T) {
	key := newAgeKey(t)
	for status, part := range []string{"fit to serve", "limit of 64 MiB"} {
		files := encryptedCluster(key, "").With(st.Files{"bundles/pki/large.age": key.encrypt(strings.Repeat("a", 64<<20+status))})
		at(t, nil).run("check "+folder(t, files)+" --age-identity "+key.file, status, part)
	}
}

func TestAServerKeepsTheLastSetThatItCouldDecrypt(t *testing.T) {
	key, next, scratch := newAgeKey(t), newAgeKey(t), t.TempDir()
	s := st.New(t, encryptedCluster(key, st.Secret))
	t.Setenv("TMPDIR", scratch)
	if err := s.TryStart(); err == nil || !strings.Contains(err.Error(), "--age-identity") {
		t.Fatalf("without a key: %v", err)
	}
	s.Config.AgeIdentity = key.file
	s.Start()
	term := at(t, s)
	served := func(secret string) bool { return strings.Contains(term.run("explain node1", 0), st.Digest(secret)) }
	st.Write(t, s.Config.DataPath, encryptedCluster(next, "the next secret"))
	st.Eventually(t, "the reload to fail", func() bool { return strings.Contains(s.Log(), "was not encrypted to the key") })
	term.run("status", 1, "was not encrypted to the key in "+key.file)
	if !served(st.Secret) {
		t.Error("the last valid set is not served")
	}
	st.Must(t, os.Rename(next.file, key.file))
	st.Eventually(t, "the new key to be used", func() bool { return served("the next secret") })
	st.Must(t, s.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()))
	wantNowhere(t, "the next secret", s.Config.DataPath, s.Config.StatePath, scratch)
}

func TestASheetMayBeEncrypted(t *testing.T) {
	key := newAgeKey(t)
	dir := folder(t, st.Files{"groups/rack.yaml": "for_each: sheets/rack.csv.age\nid: '{{.name}}'\nselector: {mac: '{{.mac}}'}\nmetadata: {a: b}",
		"sheets/rack.csv.age": key.armoured("name,mac,password\na," + st.MAC(1) + ",hunter2\n")})
	at(t, nil).run("check "+dir+" --age-identity "+key.file, 0, "1 group")
	at(t, nil).run("check "+dir, 1, "rack.csv.age is encrypted")
}

func TestABackupIsEncryptedToEachRecipient(t *testing.T) {
	first, second, stranger := newAgeKey(t), newAgeKey(t), newAgeKey(t)
	s, dir := st.Start(t, st.Kept(1, "")), t.TempDir()
	s.BringUp(1)
	term, file := at(t, s), dir+"/backup.age"
	term.run("backup "+file+" --age-recipient "+first.file, 2, "neither a public key")
	listed := folder(t, st.Files{"team": "# the team\n" + second.Recipient().String() + "\n"}) + "/team"
	term.run("backup "+file+" --age-recipient "+first.Recipient().String()+" --age-recipient "+listed, 0, "encrypted with age")
	whole := st.Read(t, file)
	st.Write(t, dir, st.Files{"cut": whole[:len(whole)-1]})
	restore := func(file string) string { return "restore " + file + " --state-path " + t.TempDir() + "/state" }
	term.run(restore(file), 1, "is encrypted", "--age-identity")
	term.run(restore(file)+" --age-identity "+stranger.file, 1, "was not encrypted to the key")
	term.run(restore(dir+"/cut")+" --age-identity "+first.file, 1, "was not restored")
	for _, key := range []ageKey{first, second} {
		term.run(restore(file)+" --age-identity "+key.file, 0, "Restored the records of 1 machine")
	}
	term.run("backup "+dir+"/plain", 0, "unencrypted")
	term.run(restore(dir+"/plain")+" --age-identity "+first.file, 0, "Restored")
}

func TestTheRackExample(t *testing.T) {
	dir, key, files := t.TempDir(), newAgeKey(t), 0
	st.Must(t, os.CopyFS(dir, os.DirFS("../../examples/rack")))
	st.Must(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if !entry.IsDir() {
			files++
		}
		return err
	}))
	term := at(t, nil)
	ready := func(flags string) int { return strings.Count(term.run("rehearse "+dir+flags, 0), "> ready\n") }
	if n := ready(""); n != 40 || files > 10 {
		t.Errorf("%d machines are ready, from %d files", n, files)
	}
	term.run("check "+dir+" --age-identity "+key.file, 1, "was not encrypted to the key")
	st.Write(t, dir, st.Files{"bundles/secrets/token.age": key.armoured(st.Secret),
		"sheets/rack1.csv": st.Read(t, dir+"/sheets/rack1.csv") + "storage09,Example S200,EXS4141,52-54-00-A1-9D-29,49,\n"})
	if n := ready(" --age-identity " + key.file); n != 41 {
		t.Errorf("with another row, %d machines are ready", n)
	}
	term.run("explain storage09 --dir "+dir+" --age-identity "+key.file, 0, "row 44 of "+dir+"/sheets/rack1.csv", "transport: nvme")
}
