//go:build e2e

package dashboard_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func (b *browser) confirm(label string) {
	b.t.Helper()
	b.press("dialog", label)
	b.until("!" + dialogOpen)
}

func TestARolloutIsPreviewedStartedAndSteered(t *testing.T) {
	s := st.Start(t, st.Kept(3, "health: check"))
	nodes := s.BringUp(3)
	s.Edit(st.PKI("the-next-key", "on_change: reload"))
	nodes[0].TurnFails, nodes[2].FirstVersion = "its <b>probe</b> failed", true
	for _, node := range nodes {
		node.KeepReporting(t)
	}
	b := signedIn(t, s)
	b.await(row(1), "up", "behind", "Stand-in 1.0")
	b.await(row(3), "unknown")
	b.look("behind")
	b.visit("#/machines/node1")
	b.await("main", "Behind:", "Roll out…")
	b.look("machine-behind")
	b.do(chromedp.Click(chromedp.CSS(".callout a")))
	b.await("main", "There has been none")
	b.press("view", "Roll out files…")
	b.await("dialog", "takes 2 machines", "node1", "changed", "/etc/pki/ca.key", "its on_change runs", "Left out: node3", "first version's agent")
	if strings.Contains(b.text("body"), "the-next-key") {
		t.Error("the preview shows the contents")
	}
	b.look("rollout-preview")
	s.Edit(st.PKI("a-later-key", ""))
	b.refused("Start", "have changed since you looked")

	b.press("view", "Roll out files…")
	b.await("dialog", "it has no on_change")
	b.confirm("Start")
	b.await("main", "stopped", "its <b>probe</b> failed", "it has its old files back")
	b.look("rollout-stopped")
	b.visit("#/attention")
	b.await("main", "Rollouts that have stopped", "bootstrap cluster")
	b.visit("#/rollouts")
	b.await("main", "3 behind", "has stopped")
	b.look("rollouts")
	b.prompt("#/rollouts/cluster", "Resume", "A new rollout")
	b.await("dialog", "the files that it began with", "node1")
	b.dismiss()
	b.prompt("#/rollouts/cluster", "End the rollout")
	b.confirm("End the rollout")
	b.await("h1", "cancelled")
	b.press("view", "Reprovision outdated…")
	b.await("dialog", "There is no machine to take")
}

func TestAMachineIsKeptMovedAndForgotten(t *testing.T) {
	s := st.Start(t, st.Kept(2, ""))
	s.BringUp(2)
	b := signedIn(t, s)
	s.API("POST", "/machines/node1/reprovision", "{}")
	b.prompt("#/machines/node1", "Undo reprovision", "expected")
	b.confirm("Undo")
	b.await("h1", "ready")

	b.prompt("#/machines/node1", "New mainboard")
	b.do(chromedp.SendKeys(chromedp.CSS("dialog input"), "52-54-00-00-00-09"))
	b.look("replace")
	b.confirm("Move")
	b.await("main", st.MAC(9), "it has the disks and the record of "+st.MAC(1))

	b.prompt("#/machines/node2", "Forget", st.MAC(2))
	b.await("dialog", "It is still running", "would be given its secrets again")
	b.confirm("Forget")
	b.await(row(2), "expected")
}
