//go:build e2e

package provider

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const powered = `
variable "password" { ephemeral = true }
resource "pilotlight_subnet" "rack" {
  name = "rack"
  cidr = "10.0.0.0/24"
  dns  = ["10.0.0.1"]
  mtu  = 9000
}
resource "pilotlight_bmc" "b" {
  name     = "b1"
  url      = %q
  username = %q
  password = var.password
}
resource "pilotlight_profile" "p" {
  name   = "p"
  kernel = "http://images.invalid/vmlinuz"
}
resource "pilotlight_group" "g" {
  depends_on = [pilotlight_subnet.rack]
  name       = "node1"
  selector   = { mac = %q }
  profile    = pilotlight_profile.p.name
  bmc        = pilotlight_bmc.b.name
  address    = "10.0.0.5"
}
resource "pilotlight_power" "g" {
  machine = pilotlight_group.g.mac
  action  = "on"
}
`

// savedPlan returns the text of every file in the last plan.
func (p *project) savedPlan() (text string) {
	archive, err := zip.OpenReader(filepath.Join(p.Dir, "plan"))
	servertest.Must(p.t, err)
	defer archive.Close()
	for _, f := range archive.File {
		r, err := f.Open()
		servertest.Must(p.t, err)
		data, err := io.ReadAll(r)
		servertest.Must(p.t, err)
		text += string(data)
	}
	return text
}

func TestPowerAndAPasswordThatNoPlanHas(t *testing.T) {
	const second = "Second-Pw-77x"
	fake := bmctest.NewRedfish(t, &bmctest.Machine{MACs: []string{servertest.MAC(1)}}, bmctest.Quirks{})
	p := newProject(t, fmt.Sprintf(powered, fake.URL(), bmctest.Username, servertest.MAC(1)))
	expect := func(want ...string) {
		t.Helper()
		if got := fake.History(); !slices.Equal(got, want) {
			t.Fatalf("the machine went %q, want %q", got, want)
		}
	}
	p.Env = append(p.Env, "TF_VAR_password="+bmctest.Password)
	shown := p.Must("apply")
	expect("on from network")
	p.ExpectPlan()

	t.Log("only the password changes")
	fake.SetPassword(second)
	p.Env = append(p.Env, "TF_VAR_password="+second)
	p.ExpectPlan("update pilotlight_bmc.b")
	shown += p.savedPlan() + p.Must("show", "-json", "plan") + p.Must("apply") + p.Read("terraform.tfstate")
	servertest.Contains(t, p.get("/bmcs/b1/power"), `"state":"on"`)
	p.ExpectPlan()
	for _, password := range []string{bmctest.Password, second} {
		if strings.Contains(shown, password) || strings.Contains(shown, servertest.Digest(password)[:12]) {
			t.Errorf("%q is in a plan, the state or the output", password)
		}
	}

	t.Log("a cycle happens once for its key, even if the state is lost")
	p.edit(`"on"`, `"cycle"`)
	servertest.Contains(t, p.Fail("plan"), "A cycle needs a key")
	p.edit(`"cycle"`, "\"cycle\"\nkey = \"a\"", `"b1"`, `"renamed"`)
	servertest.Contains(t, p.Must("apply"), "will be cut")
	servertest.Must(t, os.Remove(filepath.Join(p.Dir, "terraform.tfstate")))
	servertest.Contains(t, p.Must("apply"), "was not power-cycled")
	expect("on from network", "off", "on from network")

	t.Log("a failure is the apply's, and the next one tries again")
	p.edit(`"cycle"`, `"off"`, "password = var.password", `password_source = "password"`)
	p.Write("password", "wrong\n")
	servertest.Contains(t, p.Fail("apply"), "refuses the username or the password")
	p.Write("password", second+"\n")
	p.Must("apply")
	p.Must("destroy")
	expect("on from network", "off", "on from network", "off")
}
