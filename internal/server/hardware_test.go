package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const installProfile = "boot: {kernel: http://images.invalid/vmlinuz}\nignition_id: node.yaml\nbundles: [pki]\n" +
	"install: {os: fedora-coreos, disk: {pick: smallest}}\n"

func selecting(n int) st.Files {
	return st.Kept(n, "").With(st.Files{"profiles/node.yaml": installProfile})
}

// survey is that of a machine under profile "node", whose disks have these sizes in GB.
func survey(s *st.Server, mac, found string, sizes ...int) st.Reply {
	return s.Survey(mac, "node", "fedora-coreos", found, st.Disks(sizes...)...)
}

func TestAMachineIsHeldUntilOneDiskMatches(t *testing.T) {
	s, mac := st.Start(t, selecting(1).With(st.Files{"groups/node1.yaml": st.Group(1, "disk: {max_size: 1TB}")})), st.MAC(1)
	wantReply(t, survey(s, mac, "", 480, 960, 4000), 409, "2 of its disks match {max_size: 1TB}")
	st.Contains(t, problemOf(t, s, mac), "by-id/ata-480: 480GB", "by-id/ata-960: 960GB", "by-id/ata-4000: 4TB")
	wantReply(t, survey(s, mac, "", 4000), 409, "none of its disks matches")
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	wantReply(t, survey(s, mac, ""), 409, "none of its disks matches")
	wantReply(t, survey(s, mac, "", 4000, 960), 200, "disk\t/dev/disk/by-id/ata-960\ndisk_name\tsdb\n")
	machineWhen(t, s, mac, "to have its disk", func(m lifecycle.MachineStatus) bool {
		return m.Problem == "" && m.Disk == "/dev/disk/by-id/ata-960" && len(m.Hardware.Disks) == 2
	})
}

func TestASelectorDoesNotGetRoundTheGuard(t *testing.T) {
	s, mac := st.Start(t, selecting(1)), st.MAC(1)
	wantReply(t, survey(s, mac, aSystem, 480, 4000), 409, "pilotlight reprovision")
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	wantReply(t, survey(s, mac, aSystem, 480, 4000), 200, "ata-480")
	install(t, s, mac, 2)
	wantReply(t, survey(s, mac, aSystem, 480, 4000), 409, "installed already")
	wantReply(t, s.Get("/installer.ign?mac="+mac), 503, "installed already")

	t.Log("its system's disk dies, which leaves the data disk as the smallest")
	s.Edit(nil)
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	wantReply(t, survey(s, mac, "", 4000), 409, "chose /dev/disk/by-id/ata-480 before", "may have data")
	wantReply(t, survey(s, mac, "", 4000, 960), 200, "ata-960")
}

func TestTheInstallersConfigHasNoSecretAndNoUsersConfig(t *testing.T) {
	s := st.Start(t, selecting(1))
	st.Contains(t, s.Get("/ipxe?mac="+st.MAC(1)).Body, "/installer.ign?mac=")
	live := s.Get("/installer.ign?mac=" + st.MAC(1))
	wantReply(t, live, 200, "install.sh", "pilotlight-guard.service")
	if strings.Contains(live.Body, "sealed") || strings.Contains(live.Body, "/etc/hostname") {
		t.Errorf("it is %s", live.Body)
	}
}

func TestMachinesWithTwoGroupsMoveToInstallAndKeepTheirDisks(t *testing.T) {
	s, mac := st.Start(t, installing(1)), st.MAC(1)
	node := bootInstalled(t, s, mac)
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	edit(t, s, selecting(1).With(st.Files{"groups/any.yaml": "", "profiles/install.yaml": "", "ignition/install.yaml": ""}))
	wantBoot(t, s, mac, "from its disk")
	wantReply(t, survey(s, mac, aSystem, 480), 409, "installed already")
	if m, err := s.Client().Machine(t.Context(), "node1"); m.Stage != lifecycle.Ready || m.Problem != "" || m.Attempt != 1 || !m.Outdated {
		t.Errorf("it is %+v: %v", m, err)
	}
}

func TestAnInventoryWritesNothingAndEndsWhenTheMachineHasAGroup(t *testing.T) {
	s, mac := st.Start(t, selecting(1).With(st.Files{"groups/unlisted.yaml": "profile: inventory",
		"profiles/inventory.yaml": "boot: {kernel: http://images.invalid/live}\ninstall: {os: flatcar, inventory_only: true}",
	})), st.MAC(2)
	ask := func() st.Reply { return s.Survey(mac, "inventory", "inventory", "", st.Disks(480)...) }
	wantBoot(t, s, mac, "images.invalid/live")
	if live := s.Get("/installer.ign?mac=" + mac); live.Status != 200 || strings.Contains(live.Body, "install.sh") {
		t.Errorf("its config is %v", live)
	}
	wantReply(t, ask(), 409, "only takes its inventory")
	machineWhen(t, s, mac, "to wait for a group", func(m lifecycle.MachineStatus) bool {
		return m.Hardware != nil && m.Problem == "" && strings.Contains(m.Waiting, "machines --csv")
	})
	wantReply(t, act(s, "/machines/"+mac+"/reprovision"), 200)
	wantReply(t, ask(), 409, "only takes its inventory")
	s.Edit(st.Files{"groups/node2.yaml": st.Group(2, "")})
	wantReply(t, ask(), 409, "\nreboot\tnow")
	wantBoot(t, s, mac, "images.invalid/vmlinuz")
}

func TestAGroupSelectsByMakerAndModel(t *testing.T) {
	s := st.Start(t, st.Files{
		"groups/plus.yaml":  "{selector: {maker: HPE, model: ProLiant DL360 Gen10+}, metadata: {kind: plus}}",
		"groups/own.yaml":   "{selector: {mac: '" + st.MAC(1) + "'}, metadata: {kind: own}}",
		"groups/any.yaml":   "{selector: {maker: HPE}, metadata: {kind: any}}",
		"groups/plain.yaml": "{selector: {maker: HPE, model: ProLiant DL360 Gen10}, metadata: {kind: plain}}",
	})
	for model, want := range map[string]string{
		"ProLiant%20DL360%20Gen10+": "plus", "ProLiant+DL360+Gen10%2B": "plus", "ProLiant%20%20DL360%20Gen10%20%20": "plain",
	} {
		wantReply(t, s.Get("/metadata?maker=HPE&model="+model), 200, "KIND="+want)
		wantReply(t, s.Get("/metadata?maker=HPE&model="+model+"&mac="+st.MAC(1)), 200, "KIND=own")
	}
	wantReply(t, s.Get("/metadata?maker=HPE&model=other"), 200, "KIND=any")
	run(t, 0, "explain own maker=HPE --state-path "+s.Config.StatePath, "maker and model count for less")
}

func TestALoadersInventoryIsKeptUntilASystemSendsOne(t *testing.T) {
	s, mac := st.Start(t, st.Kept(1, "")), st.MAC(1)
	loader := func(model string) {
		wantReply(t, s.Get(fmt.Sprintf("/hardware?mac=%s&model=%x", mac, model)), 200, "#!ipxe")
	}
	is := func(model string) func(lifecycle.MachineStatus) bool {
		return func(m lifecycle.MachineStatus) bool { return m.Hardware != nil && m.Hardware.Model == model }
	}
	loader("first")
	machineWhen(t, s, mac, "to have a loader's inventory", is("first"))
	node := s.Node(mac, "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	_, err := node.Report(t.Context(), "hardware\tmodel second")
	st.Must(t, err)
	loader("forged")
	wantReply(t, s.Survey(mac, "node", "", "", "model forged"), 409)
	s.Edit(nil) // which stores every sighting
	_, err = node.Report(t.Context(), "probed\tyes")
	st.Must(t, err)
	machineWhen(t, s, mac, "to have its agent's inventory", is("second"))
}

func TestAGroupWithASerialBelongsToTheFirstMachineThatClaimsIt(t *testing.T) {
	s := st.Start(t, st.Kept(0, "").With(st.Files{"groups/node1.yaml": "{selector: {serial: EX1}, profile: node, metadata: {hostname: a}}"}))
	withSerial := func(n int) *st.Node {
		node := s.Node(st.MAC(n)+"&serial=EX1", "127.0.0.1")
		node.Credential = strings.Replace(node.Credential, "&serial=EX1", "", 1)
		return node
	}
	first, second := withSerial(1), withSerial(2)
	st.Must(t, first.Boot(t.Context()))
	st.Must(t, first.StepUntil(t.Context(), "ready"))
	refused := func() {
		t.Helper()
		if err := second.Boot(t.Context()); err == nil || strings.Contains(fmt.Sprint(second.Files), st.Secret) {
			t.Fatalf("a second machine has been given the secrets: %v", err)
		}
	}
	refused()
	st.Contains(t, problemOf(t, s, st.MAC(2)), `group "node1" belongs to `+st.MAC(1), "pilotlight replace")
	s.Edit(nil)
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	refused()
	wantReply(t, act(s, "/machines/"+st.MAC(1)+"/forget"), 200)
	st.Must(t, second.Boot(t.Context()))
}
