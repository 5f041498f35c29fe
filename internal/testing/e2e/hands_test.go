//go:build linux && e2e

package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/bmctest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tofutest"
)

// bmcHost is where the BMC of the guides' nth machine is.
func (s *site) bmcHost(n int) *lab.Host {
	return s.AddHost(lab.HostConfig{Name: fmt.Sprint("bmc", n), Addr: fmt.Sprint("10.77.0.5", n)})
}

func (s *site) expectHistory(m *bmctest.Machine, want ...string) {
	s.t.Helper()
	if got := m.History(); !slices.Equal(got, want) {
		s.t.Fatalf("the power of %s went %q, want %q", m.MACs, got, want)
	}
}

func (s *site) awaitInstall(mac string) {
	s.t.Helper()
	s.check(s.startWait(mac, lifecycle.Ready, 10*time.Minute).Wait().Err())
}

// The network has no DHCP server but Pilotlight, and no VM tries it unless its BMC says so.
func TestVMsThatAreOffReachReadyFromOneApply(t *testing.T) {
	s := startSite(t, lab.ServerConfig{Args: []string{"--dhcp"}})
	p := tofutest.New(t, s.server.Command)
	for _, file := range pages(t, "examples/terraform-power/*.tf", "examples/terraform-power/*.yaml") {
		p.Write(filepath.Base(file), st.Read(t, lab.Path(t, file)))
	}
	downloads := s.startDownloadSite()
	downloads.publish(flatcar, "1.0.0", s.Release(flatcar.name))
	downloads.pin(flatcar, filepath.Join(p.Dir, "images.yaml"))
	var vms []*lab.VM
	var wired []*bmctest.Machine
	var machines, passwords string
	for i, firmware := range []lab.Firmware{lab.BIOS, lab.UEFI, lab.UEFI} {
		vm, host, scheme := s.NewVM(lab.VMConfig{MAC: rackMAC(i + 1), Firmware: firmware, Blank: 1, DiskOnly: true}), s.bmcHost(i+1), "ipmi"
		vms, wired = append(vms, vm), append(wired, vm.Wire(host))
		if i < 2 {
			host.StartIPMI(wired[i])
		} else {
			scheme = "redfish"
			host.StartRedfish(wired[i], bmctest.Quirks{ETag: "weak", StaysInPOST: true})
		}
		machines += fmt.Sprintf("node%d = {mac = %q, address = \"10.77.0.2%[1]d\", bmc = \"%[3]s://%s\"}\n", i+1, vm.MAC, scheme, host.Addr)
		passwords += fmt.Sprintf("node%d = %q, ", i+1, bmctest.Password)
	}
	p.Write("terraform.tfvars", "machines = {\n"+machines+"}\nnetwork = {cidr = \"10.77.0.0/24\"}\n"+
		"ssh_keys = [\"ssh-ed25519 AAAA\"]\nbmc_username = \""+bmctest.Username+"\"\n")
	p.Env = append(p.Env, "TF_VAR_bmc_passwords={"+passwords+"}")
	p.Must("init")
	applied := s.Start(p.Command("apply")).WaitFor(20 * time.Minute)
	s.check(applied.Err())
	for i, vm := range vms {
		s.expectStage(lifecycle.Ready, vm.MAC)
		s.expectHistory(wired[i], "on from network")
		s.check(mentions(applied.Stdout, fmt.Sprintf(`"node%d" = "10.77.0.2%[1]d"`, i+1)))
	}
	p.ExpectPlan()

	t.Log("ipmi_sim is known by its UUID alone")
	vms[0].Must("touch /var/of-the-first-install && sync")
	s.check(mentions(s.server.MustCLI("reprovision", "node1", "--power", "--yes"), "is on, and boots from network"))
	s.awaitInstall(vms[0].MAC)
	s.expect(vms[0].Machine, "ls /var/of-the-first-install 2>/dev/null; cat /etc/hostname", "node1")
	s.expectHistory(wired[0], "on from network", "off", "on from network")
	s.expectHistory(wired[1], "on from network")
	if m := s.machine(vms[0].MAC); m.Attempt != 2 || !m.Installed || m.Problem != "" {
		t.Errorf("it is %+v", m)
	}
	s.expectUnseen(bmctest.Password)
}

// mediaSite has a system's example, whose machine has an address, on a network with no DHCP of any kind.
func mediaSite(t *testing.T, l *lab.Lab, sys system) *site {
	s := newInstallSite(t, l, sys, l.Release(sys.name))
	s.server.WriteData("subnets/rack.yaml", "{cidr: 10.77.0.0/24, router: 10.77.0.1, dns: [10.77.0.1], mtu: 1400}")
	s.server.WriteData("bmcs/node1.yaml", fmt.Sprintf("{url: 'redfish://10.77.0.51', username: %s, password: %s, boot: media}",
		bmctest.Username, bmctest.Password))
	group := st.Read(t, filepath.Join(s.server.DataPath, "groups/node1.yaml"))
	s.server.WriteData("groups/node1.yaml", group+"address: 10.77.0.31\nbmc: node1\n")
	s.server.Args = []string{"--no-proxy-dhcp"}
	s.server.Start()
	return s
}

func (s *site) expectStatic(vm *lab.VM) {
	s.t.Helper()
	s.awaitInstall(vm.MAC)
	vm.Reboot() // after which only the installed system's own files can give it the address
	s.check(mentions(vm.Until("ip -4 address | grep 10.77.0.31/24 && ip route && ip link"), "default via 10.77.0.1", "mtu 1400"))
	if arguments := vm.Must("cat /proc/cmdline"); strings.Contains(arguments, "ip=") || !strings.Contains(arguments, "lab.from=disk") {
		s.t.Errorf("it has booted with %s", arguments)
	}
	s.awaitRound(vm.Machine)
}

func TestVMBootsFromMediaWithNoDHCP(t *testing.T) {
	run := sample(t)
	for _, sys := range []system{flatcar, fedora} {
		run(sys.name+" from virtual media under UEFI", func(t *testing.T) {
			s := mediaSite(t, lab.New(t), sys)
			vm, host := s.NewVM(lab.VMConfig{MAC: sys.mac, Firmware: lab.UEFI, Blank: 1, DiskOnly: true}), s.bmcHost(1)
			wired := vm.Wire(host)
			host.StartRedfish(wired, bmctest.Quirks{PlainURL: true})
			s.check(mentions(s.server.MustCLI("power", "on", "node1"), "is on, and boots from media"))
			s.expectStatic(vm)
			saved := filepath.Join(t.TempDir(), "node1.iso")
			s.server.MustCLI("media", "node1", saved)
			if st.Read(t, saved) != st.Read(t, vm.CD()) {
				t.Error("the BMC has fetched another image than pilotlight media writes")
			}
		})
		run(sys.name+" from a stick under BIOS", func(t *testing.T) {
			l := lab.New(t)
			l.UseUSB() // so the guard sees the stick, which says that it is a fixed disk
			s, stick := mediaSite(t, l, sys), filepath.Join(t.TempDir(), "node1.iso")
			s.server.MustCLI("media", "node1", stick)
			s.expectStatic(s.BootVM(lab.VMConfig{MAC: sys.mac, Blank: 1, DiskOnly: true, Stick: stick})) // which stays in, and first
		})
	}
}

// These go as far as the kernel.
func TestVMMediaBootsEveryOtherWay(t *testing.T) {
	run := sample(t, "a stick under UEFI by the second NIC", "a CD under BIOS by the second NIC")
	spare := []string{"-netdev", "hubport,id=spare,hubid=1", "-device", "virtio-net-pci,netdev=spare,romfile=,mac=52:54:00:ee:ee:ee"}
	for name, c := range map[string]struct {
		config  lab.VMConfig
		machine []string
	}{
		"a stick under UEFI by the second NIC": {lab.VMConfig{Firmware: lab.UEFI, Args: spare}, []string{"node1"}},
		"a CD under BIOS by the second NIC":    {lab.VMConfig{Args: spare}, []string{"node1"}},
		"a stick for any machine with DHCP":    {lab.VMConfig{}, nil},
	} {
		run(name, func(t *testing.T) {
			s, image := mediaSite(t, lab.New(t), flatcar), filepath.Join(t.TempDir(), "boot.iso")
			s.server.MustCLI(slices.Concat([]string{"media"}, c.machine, []string{image})...)
			if c.machine == nil {
				s.StartDHCP()
			}
			if c.config.MAC, c.config.Blank, c.config.DiskOnly = flatcar.mac, 1, true; strings.Contains(name, "CD") {
				c.config.Args = append(c.config.Args, lab.CDArgs(image)...)
			} else {
				c.config.Stick = image
			}
			vm := s.BootVM(c.config)
			s.awaitStatus(vm.MAC, "to get its script", func(m lifecycle.MachineStatus) bool {
				return m.Stage == lifecycle.Booting && (m.Address == "10.77.0.31") == (c.machine != nil)
			})
			s.awaitStatus(vm.MAC, "to fetch its kernel", func(m lifecycle.MachineStatus) bool {
				return strings.Contains(m.Waiting, "got its kernel") || strings.Contains(m.Waiting, "installer has not reported")
			})
		})
	}
}

// exampleBMC gives the nth machine of examples/power its BMC.
func (s *site) exampleBMC(n int, switched func(on bool, from string)) *bmctest.Machine {
	m := &bmctest.Machine{MACs: []string{rackMAC(n)}, Switched: switched}
	s.bmcHost(n).StartRedfish(m, bmctest.Quirks{}).SetPassword(fmt.Sprint("replace-me-", n))
	return m
}

func powerScript(r *reader) script {
	for n := 1; n <= 3; n++ {
		start := r.newSimulated(n, rackMAC(n), false, disk("sda", "sata", 480, n))
		var cut func()
		r.exampleBMC(n, func(on bool, from string) {
			if !on {
				cut()
			} else if from == "network" {
				ctx, cancel := context.WithCancel(r.t.Context())
				cut = cancel
				start(ctx)
			}
		})
	}
	return script{}
}

func mediaScript(r *reader) script {
	m := r.exampleBMC(1, nil)
	return script{cues: map[string]func(){"To make that the default": func() {
		r.check(mentions(strings.Join(m.History(), ", "), "on from "+lab.BootURL+"/media/"))
	}}}
}

func dhcpScript(r *reader) script {
	return script{cues: map[string]func(){"Plug in a machine and a laptop": func() {
		r.newClient(rackMAC(1), false).lease()
		r.newClient("52:54:00:77:00:01", false).lease("-x", "hostname:laptop")
	}}}
}
