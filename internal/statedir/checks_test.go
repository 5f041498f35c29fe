package statedir

import (
	"strings"
	"testing"
)

var apart = Folders{State: "/state", Keys: "/keys"}

// wantRefusal checks that err mentions the text, or is nil if the text is empty.
func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %q", err, text)
	}
}

func TestCheckSingle(t *testing.T) {
	for name, c := range map[string]struct {
		found    Found
		cutShort bool
		refusal  string
	}{
		"a first start":           {},
		"a later start":           {found: Found{Database: databasePresent, AuthorityIn: "/keys", Format1: true}},
		"a first start cut short": {found: Found{Database: databaseEmpty}, cutShort: true},
		"a new beginning":         {found: Found{AuthorityIn: "/keys", Format1: true, BeginEmpty: true}},
		"a new beginning cut short": {
			found: Found{Database: databaseEmpty, AuthorityIn: "/keys", BeginEmpty: true}, cutShort: true},

		// The store refuses an empty file, so these two must not be removed.
		"an emptied database":               {found: Found{Database: databaseEmpty, AuthorityIn: "/keys"}},
		"an emptied database, and its copy": {found: Found{Database: databaseEmpty, Format1: true}},

		"only keys":           {found: Found{AuthorityIn: "/keys"}, refusal: "the keys in /keys have been used"},
		"only keys elsewhere": {found: Found{AuthorityIn: "/old"}, refusal: "the keys in /old have been used"},
		"only the old copy":   {found: Found{Format1: true}, refusal: "pilotlight.db.format1 is an old copy"},
		"a dangling link":     {found: Found{Database: databaseDangling, BeginEmpty: true}, refusal: "mount its volume"},
		"records in etcd":     {found: Found{Database: databaseEmpty, InEtcd: true, BeginEmpty: true}, refusal: "in etcd"},
	} {
		t.Run(name, func(t *testing.T) {
			c.found.Folders = apart
			cutShort, err := c.found.CheckSingle()
			wantRefusal(t, err, c.refusal)
			if cutShort != c.cutShort {
				t.Errorf("cutShort is %v", cutShort)
			}
		})
	}
}

func TestCheckAuthority(t *testing.T) {
	for _, c := range []struct {
		in         string
		hasRecords bool
		refusal    string
	}{
		{"", false, ""},
		{"/keys", false, ""},
		{"/keys", true, ""},
		{"", true, "ca.key and ca.crt are missing from /keys"},
		{"/state", false, "trust those in /state"},
		{"/state", true, "trust those in /state"},
	} {
		wantRefusal(t, Found{Folders: apart, AuthorityIn: c.in, BeginEmpty: true}.CheckAuthority(c.hasRecords), c.refusal)
	}
}

func TestCheckReplica(t *testing.T) {
	for name, c := range map[string]struct {
		found    Found
		mayBegin bool
		refusal  string
	}{
		"the first replica":        {mayBegin: true},
		"a first start cut short":  {found: Found{AuthorityIn: "/keys", BeginEmpty: true}, mayBegin: true},
		"copied keys":              {found: Found{AuthorityIn: "/keys"}},
		"records that are in etcd": {found: Found{AuthorityIn: "/keys", BeginEmpty: true, InEtcd: true}},
		"only the mark":            {found: Found{InEtcd: true}, refusal: "are missing from /keys"},
		"only a database":          {found: Found{Database: databasePresent}, refusal: "are missing from /keys"},
		"only the old copy":        {found: Found{Format1: true}, refusal: "are missing from /keys"},
		"keys elsewhere":           {found: Found{AuthorityIn: "/state"}, refusal: "trust those in /state"},
	} {
		t.Run(name, func(t *testing.T) {
			c.found.Folders = apart
			mayBegin, err := c.found.CheckReplica()
			wantRefusal(t, err, c.refusal)
			if mayBegin != c.mayBegin {
				t.Errorf("mayBegin is %v", mayBegin)
			}
		})
	}
}

func TestContinues(t *testing.T) {
	backup, files := Keys{AuthorityKeyFile: []byte("ours")}, []string{"/state/pilotlight.db"}
	for name, c := range map[string]struct {
		found Found
		want  bool
	}{
		"nothing":            {Found{}, false},
		"the same authority": {Found{Files: files, Secrets: backup}, true},
		"a lost authority":   {Found{Files: files}, true},
		"another authority":  {Found{Files: files, Secrets: Keys{AuthorityKeyFile: []byte("another")}}, false},
	} {
		if got := c.found.Continues(backup); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
