package cli_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func oneBMC(t *testing.T) (*bmctest.Redfish, st.Files) {
	fake := bmctest.NewRedfish(t, &bmctest.Machine{MACs: []string{st.MAC(1)}}, bmctest.Quirks{SessionOnly: true})
	return fake, st.Cluster(1).With(st.Files{"bmcs/b1.yaml": bmcFile(fake.URL(), ""), "groups/node1.yaml": st.Group(1, "bmc: b1")})
}

func TestNothingShowsABMCsPasswordAndANewOneTakesEffect(t *testing.T) {
	t.Parallel()
	const second = "Second-Pw-77x"
	fake, files := oneBMC(t)
	s := st.Start(t, nil)
	term := at(t, s)
	shown := term.run("apply "+folder(t, files), 0) + term.run("power on node1", 0)
	before := s.API("GET", "/bmcs/b1", "")

	fake.SetPassword(second) // and its refusal quotes the one that it was sent
	shown += term.run("power status node1", 1, "refuses the username or the password") + term.run("power off node1 --yes --json", 1)
	files["bmcs/b1.yaml"] = strings.Replace(files["bmcs/b1.yaml"], bmctest.Password, second, 1)
	shown += term.run("apply "+folder(t, files), 0, "the password changes", "1 updated") + term.run("power status node1", 0)
	after := s.API("GET", "/bmcs/b1", "")
	if after.Body != before.Body || after.Header.Get("ETag") != before.Header.Get("ETag") {
		t.Errorf("the reply tells one password from another:\n%s\n%s", before.Body, after.Body)
	}

	t.Log("what was read can be sent back, but not to another host")
	if reply := s.API("PUT", "/bmcs/b1", strings.Replace(after.Body, "{", `{"firmware": "bios",`, 1)); reply.Status != http.StatusOK {
		t.Fatal(reply.Body)
	}
	term.run("power status node1", 0)
	moved := s.API("PUT", "/bmcs/b1", strings.Replace(after.Body, "127.0.0.1", "127.0.0.2", 1))
	st.Contains(t, moved.Body, "send it again")
	st.Contains(t, s.API("PUT", "/bmcs/b2", `{"url": "ipmi://a.invalid", "username": "u", "password_source": "/etc/hostname"}`).Body,
		"send the password itself")
	for _, body := range []string{`{"url": "redfish://u:%s@a.invalid", "username": "u"}`, `{"url": 1, "username": "u", "password": %q}`,
		`{"url": "ipmi://a.invalid", "username": "u", "password": [%q]}`, `{"password": %s}`} {
		shown += s.API("PUT", "/bmcs/b2", fmt.Sprintf(body, second)).Body
	}
	for _, route := range []string{"/bmcs", "/bmcs/b1/power", "/status", "/events", "/fleet", "/machines/node1/explain"} {
		shown += s.API("GET", route, "").Body
	}
	shown += moved.Body + s.Log() + term.run("get bmc b1", 0) + term.run("doctor --json", 0) + s.Get("/metadata?mac="+st.MAC(1)).Body
	for _, password := range []string{bmctest.Password, second} {
		if strings.Contains(shown, password) || strings.Contains(shown, st.Digest(password)[:12]) {
			t.Errorf("%q is in:\n%s", password, shown)
		}
	}
}

func TestAPasswordFromAnEncryptedFileIsFollowed(t *testing.T) {
	t.Parallel()
	key, err := age.GenerateX25519Identity()
	st.Must(t, err)
	encrypted := func(text string) string {
		var out strings.Builder
		w, err := age.Encrypt(&out, key.Recipient())
		st.Must(t, err)
		fmt.Fprint(w, text)
		st.Must(t, w.Close())
		return out.String()
	}
	fake, files := oneBMC(t)
	files["bmcs/b1.yaml"] = fmt.Sprintf("{url: %q, username: %s, password_source: ../secrets/b1.age, decrypt: age}", fake.URL(), bmctest.Username)
	files["secrets/b1.age"] = encrypted(bmctest.Password + "\r\n")
	s := st.New(t, files)
	s.Config.AgeIdentity = filepath.Join(folder(t, st.Files{"key": key.String()}), "key")
	s.Start()
	term := at(t, s)
	term.run("power status node1", 0)
	fake.SetPassword("rotated")
	st.Write(t, s.Config.DataPath, st.Files{"secrets/b1.age": encrypted("rotated")})
	st.Eventually(t, "the new password", func() bool { return !strings.Contains(s.API("GET", "/bmcs/b1/power", "").Body, "problem") })
	term.run("check "+s.Config.DataPath, 1, "password_source: is encrypted, and no key was given")
	term.run("rehearse "+s.Config.DataPath, 1, "stand-ins have taken the place", "DHCP > loader > kernel") // as its profile names no config
	if history := fake.History(); history != nil {
		t.Errorf("a rehearsal has reached the BMC: %q", history)
	}
}

func TestFaultsOfBMCsAndAddressesAreNamedAndQuoteNoPassword(t *testing.T) {
	t.Parallel()
	const login, subnet = "url: ipmi://a.invalid\nusername: u\n", "{cidr: 10.0.0.0/24, router: 10.0.0.1}"
	const sheet = "for_each: sheets/s.csv\nid: '{{.name}}'\nurl: 'ipmi://{{.host}}'\nusername: u\npassword: '{{.password}}'\n"
	for want, files := range map[string]st.Files{
		"put a space after each colon":       {"bmcs/b.yaml": login + "password:hunter2: x"},
		"password: is missing":               {"bmcs/b.yaml": login + "password: #hunter2"},
		"password: has a YAML tag":           {"bmcs/b.yaml": login + "password: !hunter2"},
		"an alias has no anchor":             {"bmcs/b.yaml": login + "password: *hunter2"},
		"password: is longer than IPMI's 20": {"bmcs/b.yaml": login + "password: hunter2-hunter2-hunter2"},
		"password_source: names no file":     {"bmcs/b.yaml": login + "password_source: hunter2"},
		"or into assets/":                    {"bmcs/b.yaml": login + "password_source: ../assets/p", "assets/p": "hunter2"},
		"url: has a user in it":              {"bmcs/b.yaml": "{url: 'redfish://u:hunter2@a.invalid', username: u, password: p}"},
		"which IPMI cannot insert":           {"bmcs/b.yaml": login + "password: p\nboot: Media"},
		`is also that of bmc "a"`:            {"bmcs/a.yaml": login + "password: p", "bmcs/b.yaml": login + "password: p"},
		"row 2, column host: url: is not":    {"bmcs/b.yaml": sheet, "sheets/s.csv": "name,host,password\nb,hunter2 #,10.0.0.1\n"},
		"row 2, column password":             {"bmcs/b.yaml": sheet, "sheets/s.csv": "name,host,password\nb,10.0.0.1,\n"},
		`there is no bmc "b"`:                {"groups/node1.yaml": st.Group(1, "bmc: b")},
		"is also the BMC of " + st.MAC(1): {"bmcs/b.yaml": login + "password: p",
			"groups/node1.yaml": st.Group(1, "bmc: b"), "groups/node2.yaml": st.Group(2, "bmc: b")},
		"is also the address of " + st.MAC(1): {"subnets/s.yaml": subnet,
			"groups/node1.yaml": st.Group(1, "address: 10.0.0.5"), "groups/node2.yaml": st.Group(2, "address: 10.0.0.5/24")},
		"is the router":                   {"subnets/s.yaml": subnet, "groups/node1.yaml": st.Group(1, "address: 10.0.0.1")},
		"has /16, and subnet":             {"subnets/s.yaml": subnet, "groups/node1.yaml": st.Group(1, "address: 10.0.0.5/16")},
		"address: is not an IPv4 address": {"groups/node1.yaml": st.Group(1, "address: 10.0.0.256")},
		"the group needs a mac selector":  {"groups/any.yaml": "{profile: node, address: 10.0.0.5}"},
		`overlaps 10.0.0.0/24`:            {"subnets/s.yaml": subnet, "subnets/t.yaml": "cidr: 10.0.0.0/8"},
	} {
		var out strings.Builder
		status := runCheck(t, folder(t, st.Cluster(2).With(files)), &out)
		if status != 1 || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "hunter2") {
			t.Errorf("want %q, and got %d:\n%s", want, status, &out)
		}
	}
}

func runCheck(t *testing.T, dir string, out *strings.Builder) int {
	return cli.Run(t.Context(), cli.Process{Args: []string{"pilotlight", "check", dir}, Getenv: func(string) string { return "" },
		Stdout: out, Stderr: out})
}

func TestOneGroupThroughTheAPICannotTakeAnothersAddress(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Cluster(1).With(st.Files{"subnets/s.yaml": "cidr: 10.0.0.0/24", "groups/node1.yaml": st.Group(1, "address: 10.0.0.5")}))
	put := func(address string) string {
		return s.API("PUT", "/groups/node2", fmt.Sprintf(`{"selector": {"mac": %q}, "profile": "node", "metadata": {"hostname": "n"}, "address": %q}`,
			st.MAC(2), address)).Body
	}
	st.Contains(t, put("10.0.0.5"), "is also the address of")
	put("10.0.0.6")
	at(t, s).run("leases", 0, "10.0.0.5  s       reserved  "+st.MAC(1)+"  node1", "10.0.0.6  s       reserved  "+st.MAC(2))
}
