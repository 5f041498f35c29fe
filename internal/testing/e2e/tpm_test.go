//go:build linux && e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tpmtest"
)

// withFilesUser has a unit that needs the bundle, and notes what it finds.
func withFilesUser() files {
	return withUnit("user.service", "Type=oneshot", "ExecStart=bash -c 'note found $(cat "+secretPath+")'",
		"[Unit]", "Requires=pilotlight-assets.target", "After=pilotlight-assets.target")
}

// expectNothingOn looks through a machine for the bundle, and has it ask for that with all that it was given.
func (s *site) expectNothingOn(m *lab.Machine) {
	s.t.Helper()
	s.expectNoSecretOn(m.Console())
	s.expectNoSecretOn(m.Must(`cd /var/lib/pilotlight; cat /var/notes/* ` + secretPath + ` staged/* manifest config /run/pilotlight/answer
		for path in sealed/files/{config,manifest,staged.tar}\?mac=` + m.MAC + ` node/v1/blobs/$(printf ` + secret[:9] + `%s ` + secret[9:] + ` | sha256sum | head -c 64); do
			curl -s --cacert ca.crt -H @state/credential https://` + lab.ServerAddr + `:8443/$path
		done; true`))
	m.Must("test ! -s /var/lib/pilotlight/manifest && test ! -e /var/notes/found && test ! -e " + secretPath)
}

func TestReleaseTPM(t *testing.T) {
	t.Parallel()
	run := sample(t, "a pin is learnt and outlives a reprovision", "a machine says what it lacks")
	run("a pin is learnt and outlives a reprovision", func(t *testing.T) {
		own, other := tpmtest.New(t), tpmtest.New(t)
		ownHash, otherHash := own.Hash("rsa"), other.Hash("rsa")
		s := newSite(t, members(1, "{members: 1, command: note run}", "release: tpm"), withFilesUser())
		node := s.BootNode(lab.NodeConfig{MAC: mac(1), TPM: own.State})
		s.await(lifecycle.Ready, node.MAC)
		node.Until("grep -x " + secret + " /var/notes/found")
		s.check(mentions(s.server.MustCLI("machines", node.MAC), ownHash, "pinned by its first proof"))
		s.check(mentions(s.server.MustCLI("machines", "--csv"), "tpm_ek", ownHash))

		node.Wipe()
		s.server.MustCLI("reprovision", node.MAC, "--yes")
		node.TPM = other.State
		node.PowerOn()
		s.awaitProblem(node.MAC, ownHash, otherHash, "pilotlight approve")
		s.expectNothingOn(node.Machine)
		s.server.MustCLI("approve", node.MAC, "--yes")
		s.await(lifecycle.Ready, node.MAC)
		s.expect(node.Machine, "cat "+secretPath, secret)
		s.expectUnseen(secret)
	})
	run("a machine says what it lacks", func(t *testing.T) {
		s := newSite(t, members(2, "{members: 1, command: note run}", "release: tpm"), withFilesUser())
		tpm := tpmtest.New(t)
		tpm.Run("tpm2 changeauth -c e a-password")
		bare, locked := s.boot(1), s.BootNode(lab.NodeConfig{MAC: mac(2), TPM: tpm.State})
		s.awaitProblem(bare.MAC, "has no TPM", "firmware's setup")
		s.awaitProblem(locked.MAC, "endorsement password", "clear the TPM")
		locked.Must("mv /usr/bin/tpm2 /root/")
		s.awaitProblem(locked.MAC, "no tpm2-tools", "Flatcar")
		s.expectNothingOn(bare.Machine)
		s.expectNothingOn(locked.Machine)
		locked.Must("/root/tpm2 clear -T swtpm:host=127.0.0.1 && mv /root/tpm2 /usr/bin/")
		s.await(lifecycle.Ready, locked.MAC)
		if m := s.machine(locked.MAC); m.Problem != "" {
			t.Errorf("it still has a problem: %s", m.Problem)
		}
	})
	run("a running machine is moved to it", func(t *testing.T) {
		own, board := tpmtest.New(t), tpmtest.New(t)
		ownHash, boardHash := own.Hash("rsa"), board.Hash("rsa")
		s := newSite(t, members(1, "{members: 1, command: note run}"))
		node := s.BootNode(lab.NodeConfig{MAC: mac(1), TPM: own.State})
		s.await(lifecycle.Ready, node.MAC)
		proved := func(hash string) func(lifecycle.MachineStatus) bool {
			return func(m lifecycle.MachineStatus) bool {
				return m.TPM != nil && m.TPM.Proved == hash && m.Waiting+m.Problem == ""
			}
		}
		s.server.WriteData(groupPath(1), group(1, "bootstrap: main", "release: tpm"))
		s.awaitStatus(node.MAC, "to prove its TPM", proved(ownHash))

		node.PowerOff()
		s.server.MustCLI("replace", mac(1), mac(2), "--yes")
		s.server.WriteData(groupPath(1), group(2, "bootstrap: main", "release: tpm"))
		node.TPM = board.State
		node.PowerOn()
		s.awaitStatus(mac(2), "to prove its new board's TPM", proved(boardHash))
		s.expectTotal("run", 1, node)
	})
	run("a diskless machine runs its bootstrap at each boot", func(t *testing.T) {
		s := newSite(t, members(1, eachBoot, "release: tpm", "tpm: {diskless: true}"))
		node := s.BootNode(lab.NodeConfig{MAC: mac(1), TPM: tpmtest.New(t).State})
		s.cutPowerOf(node.Machine, node.Wipe, 2)
	})
}

const eachBoot = "{members: 1, runs: each, command: 'note run $(cat " + secretPath + ")'}"

// cutPowerOf has a diskless machine lose all that it has. Each time it must come back, and run its bootstrap once.
func (s *site) cutPowerOf(m *lab.Machine, wipe func(), cuts int) {
	s.t.Helper()
	for boot := 1; ; boot++ {
		s.awaitStatus(m.MAC, fmt.Sprint("to be ready after boot ", boot), func(lifecycle.MachineStatus) bool { return s.events(m.MAC, "ready") == boot })
		s.expect(m, "cat /var/notes/run", secret)
		if boot > cuts {
			break
		}
		wipe()
		m.PowerOn()
	}
	if n := s.events(m.MAC, "problem"); n > 0 {
		s.t.Errorf("it has had problems:\n%s", s.server.MustCLI("events", m.MAC))
	}
}

func TestVMTPM(t *testing.T) {
	run := sample(t)
	run("its twins get nothing", testTwins)
	run("a TPM of the first generation", func(t *testing.T) {
		s := newSite(t, members(1, "{members: 1, command: note run}", "release: tpm"))
		s.StartDHCP()
		vm := s.BootVM(lab.VMConfig{MAC: mac(1), TPM: t.TempDir(), OldTPM: true})
		s.awaitProblem(vm.MAC, "has a TPM 1.2")
		s.expectNothingOn(vm.Machine)
	})
	run("diskless through ten power cuts", func(t *testing.T) {
		s := newSite(t, members(1, eachBoot, "release: tpm", "tpm: {diskless: true}"))
		live := filepath.Join(s.Release(flatcar.name), "flatcar_production_pxe_image.cpio.gz")
		s.check(s.server.Run("cp", live, filepath.Join(s.server.AssetsPath, "initrd.img")).Err())
		s.StartDHCP()
		vm := s.BootVM(lab.VMConfig{MAC: mac(1), Firmware: lab.UEFI, Diskless: true, TPM: tpmtest.NewVendor(t).Make().State})
		s.cutPowerOf(vm.Machine, vm.PowerOff, 10)
		s.expect(vm.Machine, "lsblk --noheadings --exclude 7", "")
		s.check(mentions(strings.Join(strings.Fields(vm.Must("tpm2 getcap properties-variable")), " "),
			"inLockout: 0", "TPM2_PT_LOCKOUT_COUNTER: 0x0 ", "TPM2_PT_MAX_AUTH_FAIL: 0x3 "))
	})
}

// testTwins has VMs take turns with one MAC address, and so with one lease.
func testTwins(t *testing.T) {
	vendor := tpmtest.NewVendor(t)
	own, other := vendor.Make(), vendor.Make()
	ownHash, otherHash := own.Hash("rsa"), other.Hash("rsa")
	s := newSite(t, members(1, "{members: 1, command: note run}", "release: tpm", "tpm: {ca: vendor.pem, ek: '"+ownHash+"'}"),
		files{"groups/vendor.pem": vendor.Issuer()}, withFilesUser())
	s.StartDHCP()
	vm := s.NewVM(lab.VMConfig{MAC: mac(1), TPM: own.State})
	twins := map[*lab.VM]string{
		s.NewVM(lab.VMConfig{MAC: mac(1), Name: "twin", TPM: other.State}): otherHash,
		s.NewVM(lab.VMConfig{MAC: mac(1), Name: "bare-twin"}):              "has no TPM",
	}
	const address = "ip -4 -o address show scope global | cut -d' ' -f7 | cut -d/ -f1"
	var addresses []string
	for twin, problem := range twins {
		twin.PowerOn()
		s.awaitProblem(vm.MAC, problem)
		s.expectNothingOn(twin.Machine)
		addresses = append(addresses, twin.Must(address))
		twin.Must("sync")
		twin.PowerOff()
	}
	vm.PowerOn()
	s.await(lifecycle.Ready, vm.MAC)
	vm.Until("grep -x " + secret + " /var/notes/found")
	for _, taken := range addresses {
		s.expect(vm.Machine, address, taken)
	}
	vm.PowerOff()
	for twin := range twins {
		twin.PowerOn() // with the agent that it has
		twin.Until("grep 'is not the system that has enrolled' /run/pilotlight/answer")
		s.expectNothingOn(twin.Machine)
		s.expect(twin.Machine, address, addresses[0])
		twin.PowerOff()
	}
	// One that first boots now does not even get an agent.
	late := s.BootVM(lab.VMConfig{MAC: mac(1), Name: "late-twin", TPM: other.State})
	s.awaitProblem(vm.MAC, addresses[0]+" asked for its sealed config after it had enrolled")
	s.expectNoSecretOn(late.Console())
	s.expectUnseen(secret)
}

// tpmScript follows the guide to a rack first, with a third machine that can be exchanged.
func tpmScript(r *reader) script {
	r.StartDHCP("--dhcp-host=52:54:00:a1:9c:*,ignore")
	third := r.newSimulated(3, rackMAC(3), true, disk("sda", "sata", 480, 3))
	ctx, cut := context.WithCancel(r.t.Context())
	r.t.Cleanup(cut)
	r.follow(rackGuide, script{cues: map[string]func(){"Power the three machines on": func() {
		r.powerOn(1, false)
		r.powerOn(2, false)
		third(ctx)
	}}})
	return script{cues: map[string]func(){
		"The server has learnt the pins": func() {
			r.eventually("all three", func() error {
				return r.start("[ $(pilotlight machines --csv | grep -c sha256:) = 3 ]").Wait().Err()
			})
		},
		"Suppose that node3": func() {
			cut()
			go func() { // it boots once it is reprovisioned
				lab.Persist(r.t.Context(), func() error {
					reply, err := r.server.Host.Client().Get(lab.BootURL + "/ipxe?mac=" + rackMAC(3))
					if err != nil {
						return err
					}
					script, err := io.ReadAll(reply.Body)
					return errors.Join(err, reply.Body.Close(), mentions(string(script), "kernel"))
				})
				third(r.t.Context())
			}()
		},
	}}
}

// This puts the guides together as a user would: one sheet gives the cluster's machines, their BMCs and their TPMs.
func TestKubernetesWithASheetBMCsAndTPMs(t *testing.T) {
	r, vendor := newReader(t), tpmtest.NewVendor(t)
	rack := newKubeRack(r.site, r.home+"/examples/kubernetes")
	r.check(os.Symlink(rack.kubectl, r.home+"/bin/kubectl"))
	sheet := "Name;MAC;Role;Hostname;BMC Address;BMC User;BMC Password;TPM EK\r\n"
	for i, name := range []string{"controller1", "controller2", "controller3", "worker1", "worker2"} {
		n, tpm, pin := i+1, vendor.Make(), ""
		if n <= 3 {
			pin = tpm.Hash([]string{"rsa", "ecc384", "rsa"}[i])
		}
		sheet += fmt.Sprintf("%s;%s;%s;%[1]s;10.77.0.5%[4]d;operator;replace-me-%[4]d;%s\r\n", name, rackMAC(n), name[:len(name)-1], n, pin)
		node := rack.place(n, n, tpm.State)
		r.exampleBMC(n, func(on bool, _ string) {
			if on {
				node.PowerOn()
			} else {
				node.Wipe() // as its installer would
			}
		})
	}
	r.given("mkdir cluster", "cp -r examples/kubernetes/{bootstraps,bundles,groups,ignition,profiles,sheets} examples/power/bmcs cluster/",
		`printf '%s\n' 'bmc: "{{.name}}"' 'release: tpm' "tpm: {ca: vendor.pem, ek: '{{default \"\" .tpm_ek}}'}" | tee -a cluster/groups/*`)
	st.Write(t, r.home+"/cluster", st.Files{"sheets/machines.csv": sheet, "groups/vendor.pem": vendor.Issuer()})
	const nodes = "controller1 ... control-plane ...\ncontroller2 ...\ncontroller3 ...\nworker1 ...\nworker2 ..."
	for _, e := range []example{
		{"pilotlight rehearse cluster", "... proved its TPM ...\nbootstrap \"workers\" is ready"},
		{"pilotlight serve --data-path cluster --interface eth0", ""},
		{"pilotlight assets pull flatcar stable --pin cluster/profiles/node.yaml", ""},
		{"pilotlight power on --bootstrap control-plane && pilotlight power on --bootstrap workers", ""},
		{"pilotlight wait worker1 --for ready && pilotlight wait worker2 --for ready", ""},
		{"pilotlight bootstrap output control-plane kubeconfig >kubeconfig", ""},
		{"kubectl --kubeconfig kubeconfig get nodes", nodes},
		{"pilotlight machines controller2", "pinned by its group"},
		{"pilotlight machines worker2", "pinned by its first proof"},
		{"pilotlight reprovision controller2 --power && pilotlight wait controller2 --for ready --healthy", ""},
		{"echo 'files: [{path: /etc/motd, content: rolled out}]' >cluster/bundles/motd.yaml", ""},
		{"sed -i 's/bundles: .worker/&, motd/' cluster/groups/workers.yaml", ""},
		{"pilotlight machines worker2", "behind: ..."},
		{"pilotlight rollout start workers --wait", ""},
		{"kubectl --kubeconfig kubeconfig get nodes", nodes},
		{"pilotlight machines --json | jq -c '[.[] | .problem // .stage] | unique'", `["ready"]`},
	} {
		if r.run(e); t.Failed() {
			t.FailNow()
		}
	}
	r.expect(rack.nodes[4].Machine, "cat /etc/motd", "rolled out")
	r.stopServing()
}
