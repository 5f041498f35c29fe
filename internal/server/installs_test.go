package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// installing has a group that installs any machine. Machines 1 to n then join the bootstrap "cluster".
func installing(n int) st.Files {
	files := st.Cluster(n).With(st.Files{
		"profiles/install.yaml": "boot: {kernel: http://images.invalid/installer}\nignition_id: install.yaml\ninstaller: installer.service\n",
		"ignition/install.yaml": "{variant: fcos, version: 1.5.0, " + installerUnit + "}",
		"groups/any.yaml":       "profile: install",
	})
	for i := 1; i <= n; i++ {
		files[fmt.Sprintf("groups/node%d.yaml", i)] = installedGroup(st.MAC(i), "bootstrap: cluster")
	}
	return files
}

func installedGroup(mac string, more ...string) string {
	return fmt.Sprintf("selector: {mac: %q, os: installed}\nprofile: node\nmetadata: {hostname: n}\n%s\n", mac, strings.Join(more, "\n"))
}

const installerUnit = "systemd: {units: [{name: installer.service, enabled: true}]}"

const aSystem = "an EFI system partition on /dev/sda"

// askGuard does what the guard on a machine does, given what it found on its disks.
func askGuard(s *st.Server, mac, found string) st.Reply { return askGuardWith(s, mac, "2048", found) }

func askGuardWith(s *st.Server, mac, disks, found string) st.Reply {
	return s.Do(http.MethodPost, s.TLSURL+"/node/v1/guard", "query\tmac="+mac+"\nprofile\tinstall\ndisks\t"+disks+"\nfound\t"+found+"\n")
}

// install has a machine's installer report success.
func install(t *testing.T, s *st.Server, mac string, attempt int) {
	t.Helper()
	wantReply(t, s.Do(http.MethodPost, fmt.Sprintf("%s/node/v1/installed?mac=%s&attempt=%d", s.TLSURL, mac, attempt), ""), 204)
}

// bootInstalled installs a machine, and enrols its system.
func bootInstalled(t *testing.T, s *st.Server, mac string) *st.Node {
	t.Helper()
	install(t, s, mac, 1)
	node := s.Node(mac+"&os=installed", "127.0.0.1")
	node.Credential = strings.Replace(node.Credential, "&os=installed", "", 1)
	st.Must(t, node.Boot(t.Context()))
	return node
}

func wantBoot(t *testing.T, s *st.Server, mac, part string) {
	t.Helper()
	st.Contains(t, s.Get("/ipxe?mac="+mac).Body, part)
}

func act(s *st.Server, path string) st.Reply { return s.API(http.MethodPost, path, "") }

// edit returns once the server has the files. It removes those that are given as empty.
func edit(t *testing.T, s *st.Server, files st.Files) {
	t.Helper()
	loads := func() int { return strings.Count(s.Log(), "definitions loaded") }
	s.Stop() // so that they arrive together
	before := loads()
	st.Write(t, s.Config.DataPath, files)
	for name, content := range files {
		if content == "" {
			st.Must(t, os.Remove(filepath.Join(s.Config.DataPath, name)))
		}
	}
	s.Start()
	if loads() == before {
		t.Fatal("the definitions were not loaded")
	}
}

func TestAnEmptyStateFolderOverwritesNoSystem(t *testing.T) {
	s, mac := st.Start(t, installing(1)), st.MAC(1)
	bootInstalled(t, s, mac)
	s.Stop()
	st.Must(t, os.RemoveAll(s.Config.StatePath))
	s.Config.Etcd.Prefix += "-anew"
	s.Start()
	st.Contains(t, s.Get("/ignition?mac="+mac).Body, "pilotlight-guard.service")
	wantReply(t, askGuard(s, mac, aSystem), 409, "pilotlight reprovision "+mac)
	st.Contains(t, problemOf(t, s, mac), aSystem, "no record of")
	wantBoot(t, s, mac, "from its disk")
	st.Contains(t, s.API("GET", "/bootstraps/cluster/status", "").Body, "may have run already", "bootstrap skip cluster")

	// One reprovision permits any number of tries, and one finished install.
	wantReply(t, act(s, "/machines/"+mac+"/reprovision"), 200)
	for range 2 {
		wantReply(t, askGuard(s, mac, aSystem), 200, "attempt\t2")
	}
	install(t, s, mac, 2)
	wantReply(t, askGuard(s, mac, aSystem), 409)
}

func TestAnInstallOnBlankDisksMayBeTriedAgain(t *testing.T) {
	s := st.Start(t, installing(1))
	wantReply(t, askGuard(s, st.MAC(1), ""), 200, "attempt\t1")
	s.Stop()
	s.Start()
	wantReply(t, askGuard(s, st.MAC(1), aSystem), 200)
	wantReply(t, s.Do(http.MethodPost, s.TLSURL+"/node/v1/guard", "query\tmac="+st.MAC(2)+"\nprofile\tinstall\n"), 400)
}

func TestUsedServersAreTakenOverBeforeTheirFirstBoot(t *testing.T) {
	s := st.Start(t, installing(2))
	at := " --yes --state-path " + s.Config.StatePath
	run(t, 0, "reprovision --bootstrap cluster"+at, "node1", "node2", "attempt 2")
	run(t, 0, "reprovision "+st.MAC(7)+" "+st.MAC(8)+at, "unknown to the server")
	run(t, 1, "reprovision "+st.MAC(9)+" node9"+at, "node9")
	for n, want := range map[int]int{1: 200, 2: 200, 7: 200, 8: 200, 9: 409} {
		wantReply(t, askGuard(s, st.MAC(n), aSystem), want)
	}
}

func TestAnInstallerThatWipesIsServedOnlyUnderAReprovision(t *testing.T) {
	s := st.Start(t, installing(1).With(st.Files{"ignition/install.yaml": "{variant: fcos, version: 1.5.0, " + installerUnit + ", storage: {disks: [{device: /dev/sda, wipe_table: true}]}}"}))
	routes := []string{"/ipxe", "/grub", "/ignition"}
	for _, route := range routes {
		wantReply(t, s.Get(route+"?mac="+st.MAC(1)), 503, "storage.disks", "pilotlight reprovision")
	}
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	for _, route := range routes {
		wantReply(t, s.Get(route+"?mac="+st.MAC(1)), 200)
	}
}

func TestARehearsalReprovisionsForAnInstallerThatWipes(t *testing.T) {
	folder := t.TempDir()
	st.Must(t, os.CopyFS(folder, os.DirFS("../testing/testdata/own-installer")))
	const name = "ignition/flatcar-install.yaml"
	st.Write(t, folder, st.Files{name: strings.Replace(st.Read(t, filepath.Join(folder, name)), "storage:", "storage:\n  disks: [{device: /dev/sda, wipe_table: true}]", 1)})
	run(t, 0, "rehearse "+folder, "pilotlight reprovision, which the rehearsal gave", "installed")
}

func TestARecordIsFoundByAnyOfItsMachinesAddresses(t *testing.T) {
	first, second, third := st.MAC(1), st.MAC(101), st.MAC(201)
	group := func(mac, alias string) st.Files {
		return st.Files{"groups/node1.yaml": installedGroup(mac, "bootstrap: cluster", "aliases: ['"+alias+"']")}
	}
	for name, now := range map[string][2]string{"they change places": {second, first}, "the alias survives": {third, second}, "the mac survives": {third, first}} {
		t.Run(name, func(t *testing.T) {
			s := st.Start(t, installing(1).With(group(first, second)))
			node := bootInstalled(t, s, first)
			st.Must(t, node.StepUntil(t.Context(), "ready"))
			edit(t, s, group(now[0], now[1]))
			for _, mac := range now {
				wantBoot(t, s, mac, "from its disk")
			}
			run(t, 0, "events node1 --state-path "+s.Config.StatePath, "succeeded")
			if all := s.API("GET", "/machines", "").Body; strings.Count(all, `"group":"node1"`) != 1 || !strings.Contains(all, `{"mac":"`+now[0]+`","stage":"ready"`) {
				t.Errorf("the machines are %s", all)
			}
			wantReply(t, act(s, "/bootstraps/cluster/reset"), 200)
			st.Must(t, node.StepUntil(t.Context(), "ready")) // under the address that it enrolled with
			wantReply(t, act(s, "/machines/node1/reprovision"), 200)
			wantBoot(t, s, now[1], "/installer")
		})
	}
}

func TestAMovedNICBringsNoRecord(t *testing.T) {
	alias := "aliases: ['" + st.MAC(101) + "']"
	s := st.Start(t, installing(2).With(st.Files{"groups/node1.yaml": installedGroup(st.MAC(1), alias)}))
	bootInstalled(t, s, st.MAC(1))
	edit(t, s, st.Files{"groups/node1.yaml": installedGroup(st.MAC(1)), "groups/node2.yaml": installedGroup(st.MAC(2), alias)})
	wantReply(t, act(s, "/machines/node2/reprovision"), 200)
	wantBoot(t, s, st.MAC(1), "from its disk")
	wantBoot(t, s, st.MAC(101), "/installer")
}

func TestAMachineNeverFallsToAnInstaller(t *testing.T) {
	diskless := st.Files{"profiles/plain.yaml": "boot: {kernel: http://images.invalid/plain}", "groups/own.yaml": `{selector: {mac: "` + st.MAC(5) + `"}, profile: plain}`}
	s := st.Start(t, installing(1).With(diskless)) // with no hold, and the file goes while no server runs
	wantBoot(t, s, st.MAC(5), "/plain")
	edit(t, s, st.Files{"groups/own.yaml": ""})
	st.Eventually(t, "the hold to end", func() bool { return !strings.Contains(s.Get("/ipxe?mac="+st.MAC(5)).Body, "unhold") })
	for _, route := range []string{"/ipxe", "/ignition"} {
		wantReply(t, s.Get(route+"?mac="+st.MAC(5)), 503, `"own" is gone`, "pilotlight reprovision")
	}
	wantReply(t, askGuard(s, st.MAC(5), ""), 409)
	wantReply(t, act(s, "/machines/"+st.MAC(5)+"/reprovision"), 200)
	wantBoot(t, s, st.MAC(5), "/installer")
}

// On a listener for every address, loopback shows no hardware address, as a router does not.
func TestAClaimNeedsEvidence(t *testing.T) {
	s := st.New(t, installing(2).With(st.Cluster(1)))
	s.Config.TLSAddress = "0.0.0.0:0"
	s.Start()
	stranger := s.Node(st.MAC(1), "127.0.1.9")
	refusedConfig(t, stranger, "--boot-network 127.0.1.0/24")
	st.Contains(t, problemOf(t, s, "node1"), "127.0.1.9", "pilotlight approve", "--boot-network 127.0.1.0/24")
	// Nor may an unproven claimant's report of a blank disk permit an overwrite later.
	wantReply(t, askGuard(s, st.MAC(2), ""), 200)
	wantReply(t, askGuard(s, st.MAC(2), aSystem), 409)

	s.Stop()
	trust(s, "127.0.2.0/24")
	s.Start()
	refusedConfig(t, stranger, "--boot-network")
	node := s.Node(st.MAC(1), "127.0.2.9")
	st.Must(t, node.Boot(t.Context()))
	if !hasSecret(node) {
		t.Error("the machine did not get its secret")
	}
}

func TestAStateFolderThatIsCopiedBackPermitsNoOverwrite(t *testing.T) {
	t.Setenv(st.EtcdVariable, "") // it is a single server's folder
	s, mac := st.Start(t, installing(1)), st.MAC(1)
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	s.Stop()
	copied := filepath.Join(t.TempDir(), "copy")
	st.Must(t, os.CopyFS(copied, os.DirFS(s.Config.StatePath)))
	s.Start()
	wantReply(t, askGuard(s, mac, aSystem), 200) // an ordinary restart voids nothing
	install(t, s, mac, 2)
	s.Stop()
	s.Config.StatePath = copied
	s.Start()
	wantReply(t, askGuard(s, mac, aSystem), 409, "voided")
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	s.Stop()
	s.Start()
	wantReply(t, askGuard(s, mac, aSystem), 200)
}

func TestDisksThatAreSlowToAppearAreNotTakenForBlank(t *testing.T) {
	s := st.Start(t, installing(2))
	wantReply(t, askGuardWith(s, st.MAC(1), "", ""), 409, "no fixed disk")
	st.Contains(t, problemOf(t, s, "node1"), "no fixed disk")
	wantReply(t, askGuard(s, st.MAC(1), aSystem), 409, "no record of")

	wantReply(t, askGuardWith(s, st.MAC(2), "2048", ""), 200)
	wantReply(t, askGuardWith(s, st.MAC(2), "2048 4096", aSystem), 409)
}

func TestAnOldMainboardTakesNoRecordAlong(t *testing.T) {
	old, alias, fresh := st.MAC(1), "aliases: ['"+st.MAC(101)+"']", st.MAC(201)
	s := st.Start(t, installing(1).With(st.Files{"groups/node1.yaml": installedGroup(old, "bootstrap: cluster", alias)}))
	node := bootInstalled(t, s, old)
	node.Succeeded = wantAction(t, node, "run").Grant
	edit(t, s, st.Files{"groups/node1.yaml": installedGroup(fresh, "bootstrap: cluster", alias)})
	wantAction(t, node, "watch", "running\t"+node.Succeeded, "succeeded\t")

	edit(t, s, st.Files{"groups/node9.yaml": installedGroup(old)})
	st.Contains(t, s.API("GET", "/machines/node9", "").Body, `"stage":"expected"`)
	wantReply(t, askGuard(s, old, aSystem), 409, "no record of")
	wantBoot(t, s, fresh, "from its disk")
	st.Contains(t, gateOf(s, "cluster"), `"holder":{"mac":"`+fresh)
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	wantReply(t, askGuard(s, old, aSystem), 409)
	wantReply(t, askGuard(s, fresh, aSystem), 200)
}

func TestReprovisioningOneMemberLeavesTheOthersInDoubt(t *testing.T) {
	s := st.Start(t, installing(2).With(st.Files{"bootstraps/cluster.yaml": "{members: 1, command: init}"}))
	wantReply(t, askGuard(s, st.MAC(1), aSystem), 409)
	wantReply(t, act(s, "/machines/node1/reprovision"), 200)
	st.Contains(t, gateOf(s, "cluster"), "may have run already", st.MAC(2)+" has not been seen")

	// A release covers what was known, and not what is found afterwards.
	wantReply(t, act(s, "/bootstraps/cluster/release"), 200)
	wantReply(t, askGuard(s, st.MAC(2), aSystem), 409)
	st.Contains(t, gateOf(s, "cluster"), "may have run already", st.MAC(2)+" has a system")

	wantReply(t, act(s, "/machines/node2/reprovision"), 200)
	if status := gateOf(s, "cluster"); strings.Contains(status, "may have run") {
		t.Errorf("with every member reprovisioned, it is %s", status)
	}
}
