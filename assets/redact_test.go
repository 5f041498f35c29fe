package assets

import (
	"cmp"
	"strings"
	"testing"
)

func TestRedact(t *testing.T) {
	bundle := oneFile("b", File{Path: "/etc/x", Tree: map[string]Data{
		"config": text("spec:\n  password\n  password: swordfish\r\n  token: abcdef.0123456789abcdef\n  ca: /etc/kubernetes/pki/ca1.crt\nadmin\topensesame\n"),
		"pin":    text("8421\n"),
		"key":    text("QUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVo=\n"),
	}})
	bundle.Script = "join --token xyz987.0123abcdefghij --wait"
	m := manifest(t, Sources{}, bundle)
	for _, test := range []struct{ log, want string }{
		{"", ""},
		{"+ echo 'password: swordfish'", "+ echo '*'"},
		{"the pin 8421 is wrong", "the pin * is wrong"},
		{"cannot join with abcdef.0123456789abcdef.", "cannot join with *"},
		{"SktMTU5PUFFSU1RVVldYWVo=\ncut short above", "*\ncut short above"},
		{"+ join --token xyz987.0123abcdefghij --wait", "+ join --token * --wait"},
		{"key: bm90IGluIGFueSBzbWFsbCBmaWxlLCBidXQgYSBrZXk9", "key: *"},
		{"no image sha256:" + strings.Repeat("0a", 32), "no image sha256:" + strings.Repeat("0a", 32)},
		{"admin opensesame", "*"}, // a node's log has spaces for tabs
		{"spec: cannot open /etc/kubernetes/pki/ca1.crt", "spec: cannot open /etc/kubernetes/pki/ca1.crt"},
		{"container 0123456789abcdef0 exited", "container 0123456789abcdef0 exited"},
	} {
		if got := strings.ReplaceAll(Secrets{Manifests: []*Manifest{m}}.Redact(test.log), redacted, "*"); got != test.want {
			t.Errorf("%q becomes %q, want %q", test.log, got, test.want)
		}
	}
}

func TestRedactWhereSecretsAreMade(t *testing.T) {
	secrets := Secrets{Outputs: [][]byte{[]byte("correct horse battery\nsalt: Pepper-4-You-Too\n")}, Unknown: true}
	for log, want := range map[string]string{
		"+ echo correct horse battery":                                            "+ echo *",
		"using Pepper-4-You-Too.":                                                 "using *",
		"--token abcdef.ghijklmnopqrstuv --v=5":                                   "--token * --v=5",
		"--certificate-key " + strings.Repeat("0a", 32):                           "--certificate-key *",
		"password=QWERTYUIOPASDFGHJKLZXCVBNM":                                     "password=*",
		"key xKqPwZrTyUbNmVcL":                                                    "key *",
		"ValidatingAdmissionPolicy customresourcedefinitions at 1767225600000000": "",
	} {
		got := strings.NewReplacer(redacted, "*", maybeSecret, "*").Replace(secrets.Redact(log))
		if got != cmp.Or(want, log) {
			t.Errorf("%q becomes %q", log, got)
		}
	}
}
