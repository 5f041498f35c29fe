//go:build e2e

package dashboard_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestPowerFromTheMachinesPage(t *testing.T) {
	fake := bmctest.NewRedfish(t, &bmctest.Machine{MACs: []string{st.MAC(1)}}, bmctest.Quirks{})
	s := st.Start(t, st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "bmc: b1"),
		"bmcs/b1.yaml": fmt.Sprintf("{url: %q, username: %s, password: %s}", fake.URL(), bmctest.Username, bmctest.Password)}))
	b, page := signedIn(t, s), "#/machines/"+st.MAC(1)
	b.visit(page)
	b.await("main", "not known")
	b.press("view", "Ask the BMC")
	b.await("main", "Known since")
	b.prompt(page, "Power on")
	b.press("dialog", "Power on")
	b.await("main", "power on, which is done")
	b.look("power")

	b.prompt(page, "Power-cycle")
	b.await("dialog", "Its power is cut at once")
	b.look("power-cycle")
	s.API("POST", "/machines/node1/power", `{"action": "on"}`)
	b.refused("Power-cycle", "since you looked")

	b.prompt(page, "Reprovision", "power on, which is done")
	b.do(chromedp.Click(chromedp.Search(`//input[@name="power"]`)))
	b.press("dialog", "Reprovision")
	b.await("main", "power cycle, which is done")
	if got := fake.History(); !slices.Equal(got, []string{"on from network", "off", "on from network"}) {
		t.Errorf("the machine went %q", got)
	}
	fake.SetPassword("another")
	b.press("view", "Ask the BMC")
	b.await("main", "refuses the username or the password")
}
