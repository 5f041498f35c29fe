package ignition

import (
	"encoding/json"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/groups"
)

const sampleMetadata = `{"name": "n1", "empty": "", "none": null, "off": false, "zero": 0, "big": 10000000, "huge": 123456789012345678901,
	"ratio": 1.50, "lines": "a\nb", "tricky": "say \"hi\" & <go>", "keys": ["k1", "k2"], "net": {"mtu": 9000, "dns": ["1.1.1.1"]}}`

func textRequest(t *testing.T, template, query string) Request {
	t.Helper()
	req := sampleRequest(t, "", template, query)
	req.Plan.Group.Metadata = nil
	if err := json.Unmarshal([]byte(sampleMetadata), &req.Plan.Group.Metadata); err != nil {
		t.Fatal(err)
	}
	req.Server.BootURL = "http://192.0.2.1:8080"
	req.Include = func(name string) (string, bool) {
		text, found := map[string]string{"part": "part of {{.name}}", "loop": `{{include "loop" .}}`, "bad": "\n{{.nope}}", "asks": "{{.request.query.rack}}"}[name]
		return text, found
	}
	return req
}

func TestWhatATemplatePrints(t *testing.T) {
	for template, want := range map[string]string{
		`{{.big}} {{.huge}} {{.ratio}} {{.zero}} [{{.none}}]`:                        "10000000 123456789012345678901 1.50 0 []",
		`{{printf "%05d %.0f %x %v" .net.mtu .big .net.mtu .ratio}}`:                 "09000 10000000 2328 1.50",
		`{{eq .net.mtu 9000}} {{eq .net.mtu 9000.0}} {{gt .big 5}} {{ne .name "x"}}`: "true true true true",
		`{{if .zero}}yes{{else}}no{{end}} {{if .big}}yes{{end}}`:                     "no yes",
		`{{.mac}} {{.request.query.mac}} {{.request.raw_query}}`:                     "52:54:00:00:00:01 52:54:00:00:00:01 mac=52-54-00-00-00-01&os=installed",
		`{{quote .tricky}} {{quote .lines}} {{quote .big}} {{quote .none}}`:          `"say \"hi\" & <go>" "a\nb" "10000000" ""`,
		`{{toJson .net}} {{toJson .none}} {{toJson .zero}}`:                          `{"dns":["1.1.1.1"],"mtu":9000} null 0`,
		`{{toYaml .net}}`: "dns:\n  - 1.1.1.1\nmtu: 9000",
		`{{indent 2 .lines}}|{{.keys | toYaml | nindent 1}}`: "  a\n  b|\n - k1\n - k2",
		`{{b64enc .lines}}`: "YQpi",
		`{{.unset | default "d"}} {{default "d" .net.a.b}} {{.empty | default "d"}}`: "d d d",
		`{{.off | default true}} {{.zero | default 1}} {{.none | default "d"}}`:      "false 0 d",
		`{{range .keys}}{{$.unset | default .}}{{end}}`:                              "k1k2",
		`{{.request.query.rack | default "r0"}} {{index . "unset" | default "d"}}`:   "r0 d",
		`{{if index . "unset"}}yes{{else}}no{{end}} {{index .keys 1}} {{len .keys}}`: "no k2 2",
		`{{include "part" . | quote}}`:                                               `"part of n1"`,
		`{{define "own"}}<{{.}}>{{end}}{{include "own" .name}}{{template "own" 1}}`:  "<n1><1>",
		`{{pilotlight_url}}/assets`:                                                  "http://192.0.2.1:8080/assets",
	} {
		got, faults := NewRenderer().Text(textRequest(t, template, "os=installed"), "t")
		if string(got) != want {
			t.Errorf("%s gives %q and %v, want %q", template, got, faults, want)
		}
	}
}

func TestWhatATemplateIsRefusedFor(t *testing.T) {
	for template, want := range map[string]string{
		`{{.unset}}`:                     `add "unset" to the group's metadata`,
		`{{.request.query.rack}}`:        `add "rack" to the query`,
		`{{index . "unset"}}`:            "pipe it to default",
		`{{index .keys 2}}`:              "has no element 2",
		`{{eq .name 1}}`:                 "both must be text, or both numbers",
		`{{env "HOME"}}`:                 `there is no function "env"`,
		`{{include "/etc/passwd" .}}`:    `there is no template "/etc/passwd"`,
		`{{include "loop" .}}`:           "includes itself",
		`{{include "bad" .}}`:            "bad:2:",
		`{{indent 100000 .name}}`:        "from 0 to 256",
		`{{range 100000000}}{{end}}`:     "runaway",
		`{{boot_commands}}`:              "only in a template of ipxe/",
		`{{.unset | quote | default 1}}`: `add "unset"`,
	} {
		got, faults := NewRenderer().Text(textRequest(t, template, ""), "t")
		if len(faults) != 1 || !strings.Contains(faults[0].Message, want) {
			t.Errorf("%s gives %q and %v, want a fault with %q", template, got, faults, want)
		}
	}
}

// awkwardValues are those that mean something to YAML, iPXE or a kernel, and seeded mixtures of them.
func awkwardValues() []string {
	pieces := []string{"rack #4", "a: b", `"`, "'", `\`, " ", ", b", "}", "]", "[", "{", "- x", "*a", "&a", "!t", "|", ">", "null", "~", "true", "010",
		"${x}", "||", "&&", ";", "init=/bin/sh", "é", "x", "{{.name}}", "pilotlight0value", "\u2028", "\u0085", "\t", "\n", "\r", "%", "@", "?", "=", ":"}
	values, random := pieces[:len(pieces):len(pieces)], rand.New(rand.NewPCG(5, 5))
	for range 150 {
		values = append(values, pieces[random.IntN(len(pieces))]+pieces[random.IntN(len(pieces))]+pieces[random.IntN(len(pieces))])
	}
	return values
}

// asked returns the request for a value, unless the query is refused before any template runs.
func asked(t *testing.T, name, template, value string) (Request, bool) {
	query := "v=" + url.QueryEscape(value)
	if _, err := groups.ParseLabels(query); err != nil {
		return Request{}, false
	}
	return sampleRequest(t, name, template, query), true
}

func TestAQueryValueReachesAConfigWholeOrNotAtAll(t *testing.T) {
	r := NewRenderer()
	const head = butaneHead + "storage:\n  files:\n    - path: /v\n      contents:"
	for _, place := range []struct {
		template, before, after string
		always                  bool
	}{
		{"\n        inline: {{.request.query.v}}\n", "", "", false},
		{"\n        inline: <{{.request.query.v}}>\n", "<", ">", false},
		{"\n        inline: \"{{.request.query.v}}\"\n", "", "", false},
		{"\n        inline: '{{.request.query.v}}'\n", "", "", false},
		{" {inline: {{.request.query.v}}}\n", "", "", false},
		{"\n        inline: |\n          v={{.request.query.v}}.\n", "v=", ".\n", true},
		{"\n        inline: {{quote .request.query.v}}\n", "", "", true},
		{" {inline: {{.request.query.v | toJson}}}\n", "", "", true},
	} {
		served := 0
		for _, value := range awkwardValues() {
			req, ok := asked(t, "t.yaml", head+place.template, value)
			if !ok {
				continue
			}
			config, err := r.Render(req)
			if err != nil {
				if place.always {
					t.Errorf("%q in %q: %v", value, place.template, err)
				}
				continue
			}
			served++
			if files := walk(t, config.JSON, nil).files; len(files) != 1 || files["/v"] != place.before+value+place.after {
				t.Errorf("%q in %q gives %q", value, place.template, files)
			}
		}
		if served < 10 {
			t.Errorf("%q serves only %d values", place.template, served)
		}
	}
}

func TestAQueryValueAddsNoKernelArgument(t *testing.T) {
	r := NewRenderer()
	for name, render := range map[string]func(value string) (line string, served bool){
		"script": func(value string) (string, bool) {
			req, ok := asked(t, "", "kernel k rack={{.request.query.v}} quiet", value)
			if !ok {
				return "", false
			}
			out, faults := r.Script(req)
			return string(out), faults == nil
		},
		"generic": func(value string) (string, bool) {
			req, ok := asked(t, "", "label x\n append k rack={{.request.query.v}} quiet", value)
			if !ok {
				return "", false
			}
			out, faults := r.Text(req, "pxelinux")
			return strings.Replace(string(out), "label x\n append", "kernel", 1), faults == nil
		},
		"butane": func(value string) (string, bool) {
			req, ok := asked(t, "t.yaml", butaneHead+`kernel_arguments: {should_exist: [{{printf "rack=%s" .request.query.v | quote}}]}`, value)
			if !ok {
				return "", false
			}
			config, err := r.Render(req)
			var parsed struct {
				KernelArguments struct{ ShouldExist []string }
			}
			_ = json.Unmarshal(config.JSON, &parsed) // what is not JSON has no arguments
			return "kernel k " + strings.Join(parsed.KernelArguments.ShouldExist, " ") + " quiet", err == nil
		},
	} {
		for _, value := range awkwardValues() {
			if line, served := render(value); served && (line != "kernel k rack="+value+" quiet" || strings.ContainsAny(value, " \t\n$\"'|&;")) {
				t.Errorf("%s: %q gives %q", name, value, line)
			}
		}
		if _, served := render("é,4"); !served {
			t.Errorf("%s: a harmless value is refused", name)
		}
	}
}

func TestAnAwkwardValueMayBeComparedOrIgnored(t *testing.T) {
	req := textRequest(t, `{{if eq .request.query.serial "To be filled"}}blank{{end}} {{urlquery .request.query.serial}}`, "serial=To+be+filled&other=a+%23b")
	if got, faults := NewRenderer().Script(req); string(got) != "blank To+be+filled" {
		t.Errorf("got %q and %v", got, faults)
	}
}

func TestATemplateIsCheckedWithoutAQuery(t *testing.T) {
	r := NewRenderer()
	for _, c := range []struct {
		body, fault string
		unsure      bool
	}{
		{body: "passwd: {users: [{name: {{.request.query.user}}}]}"},
		{body: "passwd: {users: [{name: a, uid: {{.request.query.uid}}}]}"},
		{body: "storage: {files: [{path: {{.request.query.path}}}]}"},
		{body: `passwd: {users: [{name: {{include "asks" .}}}]}`},
		{body: "passwd: {users: [{name: {{.request.query.user}}{{.unset}}}]}", fault: "unset", unsure: true},
		{body: "passwd: {users: [{namme: {{.request.query.user}}}]}", fault: "namme"},
		{body: "passwd: {users: [{name: {{.request.query.user}]}", fault: "bad character"},
		{body: "passwd: {users: [{namme: {{.name}}}]}", fault: "namme"},
	} {
		req := textRequest(t, butaneHead+c.body, "")
		req.Plan.Profile.IgnitionID = "t.yaml"
		faults := Try(req, faultsOf(r))
		if c.fault == "" && faults == nil {
			continue
		}
		if c.fault == "" || len(faults) == 0 || !strings.Contains((&Error{"t", faults}).Error(), c.fault) || faults[0].Unsure != c.unsure {
			t.Errorf("%s: %+v", c.body, faults)
		}
	}
}

func TestEnvironmentIsSortedAndKeepsEachValueOnItsLine(t *testing.T) {
	req := textRequest(t, "", "rack=a%22%24b")
	got := Environment(req, req.Plan.Group)
	want := `BIG=10000000
EMPTY=
HUGE=123456789012345678901
LINES="a
b"
MAC=52:54:00:00:00:01
NAME=n1
NET_MTU=9000
OFF=false
RATIO=1.50
REQUEST_QUERY_MAC=52:54:00:00:00:01
REQUEST_QUERY_RACK="a\"\$b"
REQUEST_RAW_QUERY=mac=52-54-00-00-00-01&rack=a%22%24b
TRICKY=say "hi" & <go>
ZERO=0
`
	if string(got) != want {
		t.Errorf("got:\n%s", got)
	}
	if got := Environment(textRequest(t, "", "a%3Db=c"), req.Plan.Group); strings.Contains(string(got), "REQUEST_QUERY_A") {
		t.Errorf("a label with = in its name gives:\n%s", got)
	}
}

func TestWhichValuesArePlain(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "a": true, "7": true, "a:b/c@d+e=f%20_g.h-": true,
		"-a": false, ".a": false, "%a": false, "a:": false, "a b": false, "a#": false, "a,b": false, "é": false, "aé": false,
	} {
		if groups.IsPlain(text) != want {
			t.Errorf("isPlain(%q) is not %v", text, want)
		}
	}
}
