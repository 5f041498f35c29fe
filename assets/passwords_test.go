package assets

import (
	"strings"
	"testing"
)

func TestHiddenPasswordsComeBack(t *testing.T) {
	for text, want := range map[string]string{
		"a=http://me:p@ss@host:80/x@y b":               "a=http://me:*@host:80/x@y b",
		"http://me:1@host/ http://me:2@host/":          "http://me:*@host/ http://me:*@host/",
		"https://0123456789abcdefghij@host":            "https://*@host",
		`"http://h/?a=1\u0026X-Amz-Signature=s&b=2"`:   `"http://h/?a=1\u0026X-Amz-Signature=*&b=2"`,
		"http://h/?oauth2_token=X&s3.secret=Y":         "http://h/?oauth2_token=*&s3.secret=*",
		`"{\"u\":\"http://h/?a=1\\u0026token=X\"}"`:    `"{\"u\":\"http://h/?a=1\\u0026token=*\"}"`,
		"http://{{ .user }}:pw@{{ .host }}/":           "http://{{ .user }}:*@{{ .host }}/",
		"http://me:{{ .password }}@h/?token=${token}":  "",
		"ssh://git@host:22/a http://[::1]:80/?to=a@b ": "",
	} {
		if want == "" {
			want = text
		}
		hidden := HidePasswords([]byte(text))
		want = strings.ReplaceAll(want, "*", HiddenPassword)
		if string(hidden) != want || string(HidePasswords(hidden)) != want {
			t.Errorf("%s became %s, not %s", text, hidden, want)
		}
		if restored, whole := RestorePasswords(hidden, []byte(text)); !whole || string(restored) != text {
			t.Errorf("%s came back as %s", text, restored)
		}
	}
}
