//go:build linux && e2e && firmware

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// nameServer is all that a signed GRUB needs of the site's dnsmasq.
const nameServer = "--dhcp-boot=,," + lab.ServerAddr

func TestFirmwareHTTPBoot(t *testing.T) {
	s := newSite(t, members(1, "{members: 1, command: note run}"))
	s.StartDHCP()
	vm := s.BootVM(lab.VMConfig{MAC: mac(1), Firmware: lab.HTTPBoot})
	s.await(lifecycle.Ready, vm.MAC)
	s.check(mentions(vm.Console(), "HTTP Boot over IPv4"))
	s.check(mentions(s.server.MustCLI("events", vm.MAC), "was offered "+lab.BootURL+"/loaders/ipxe.efi", "got ipxe.efi"))
}

// Both replicas make offers. Then one has no quorum, and the script that it gives leads to the other.
func TestFirmwareWithTwoReplicas(t *testing.T) {
	r := newReplicated(t, 2, 1, members(2, "{members: 1, runs: each, command: note run}", "release: always"))
	r.StartDHCP()
	r.await(lifecycle.Ready, r.BootVM(lab.VMConfig{MAC: mac(1), Firmware: lab.UEFI}).MAC)

	r.Partition([]*lab.Host{r.replicas[0].Host}, []*lab.Host{r.etcd[0].Host})
	r.server = r.replicas[1]
	r.server.Stop()
	r.server.Args = append(r.server.Args, "--no-proxy-dhcp")
	r.server.Start()
	vm := r.BootVM(lab.VMConfig{MAC: mac(2), Firmware: lab.BIOS})
	r.await(lifecycle.Ready, vm.MAC)
	r.check(mentions(vm.Console(), lab.BootURL+"/boot.ipxe", "http://"+r.server.Addr+":8080/ipxe"))
}

// useSignedLoaders restarts the server with the shim and GRUB of a Debian version.
func (s *site) useSignedLoaders(suite string) {
	s.server.Stop()
	s.server.Args = []string{"--loader-path", filepath.Join(s.OtherFirmware(), suite), "--log-level", "debug"}
	s.server.Start()
}

func TestFirmwareSecureBoot(t *testing.T) {
	for _, suite := range []string{"bookworm", "trixie"} {
		t.Run(suite, func(t *testing.T) {
			s := newSite(t, members(1, "{members: 1, command: note run}"))
			s.useSignedLoaders(suite)
			s.cachedProfile("secure_boot: true")
			s.StartDHCP(nameServer)
			vm := s.BootVM(lab.VMConfig{MAC: mac(1), Firmware: lab.SecureBoot, Args: []string{"-smbios", "type=1,serial=A 1/&2"}})
			s.await(lifecycle.Ready, vm.MAC)
			s.check(mentions(vm.Must("dmesg | grep -i -e 'secure boot' -e 'locked down'"), "Secure boot enabled", "locked down"))
			m := s.machine(vm.MAC)
			s.check(mentions(s.server.MustCLI("events", vm.MAC), "got shimx64.efi", "got grubx64.efi"))
			s.check(mentions(s.server.Log(), "/x86_64/"+m.UUID+"/A 1/&2"))
			t.Logf("the kernel came by TFTP: %v", strings.Contains(s.server.Log(), "/vmlinuz outcome=sent"))
		})
	}
}

func TestFirmwareSecureBootStallsAreExplained(t *testing.T) {
	s := newSite(t, members(2, "{members: 1, command: note run}"), files{
		groupPath(2): strings.Replace(group(2), "profile: node", "profile: signed", 1), "profiles/signed.yaml": profile + "secure_boot: true\nignition_id: node.yaml\n",
	})
	s.useSignedLoaders("bookworm")
	s.StartDHCP() // which names no next-server
	s.BootVM(lab.VMConfig{MAC: mac(1), Firmware: lab.SecureBoot})
	s.BootVM(lab.VMConfig{MAC: mac(2), Firmware: lab.SecureBoot})
	s.awaitProblem(mac(1), "got its loader", "secure_boot: true")
	s.awaitProblem(mac(2), "got GRUB", "next-server")
}

// iPXE's own shim is not packaged, so the firmware here trusts a key of the test's, and an iPXE
// that this key has signed stands in for both. The kernel is trusted only by Debian's shim.
func TestFirmwareSecureBootThroughIPXE(t *testing.T) {
	s := newSite(t, members(1, "{members: 1, command: note run}"))
	folder := t.TempDir()
	s.SignForTestKey(filepath.Join(s.Loaders(), "ipxe.efi"), folder+"/ipxe.efi")
	s.SignForTestKey(filepath.Join(s.Loaders(), "ipxe.efi"), folder+"/ipxe-shim.efi")
	s.SignForTestKey(filepath.Join(s.OtherFirmware(), "trixie/shimx64.efi.signed"), folder+"/shimx64.efi")
	s.server.Stop()
	s.server.Args = []string{"--loader-path", folder}
	s.server.Start()
	s.cachedProfile("secure_boot: true")
	s.StartDHCP()
	vm := s.BootVM(lab.VMConfig{MAC: mac(1), Firmware: lab.TestKey})
	s.await(lifecycle.Ready, vm.MAC)
	s.check(mentions(vm.Must("dmesg | grep -i 'secure boot'"), "Secure boot enabled"))
	s.check(mentions(s.server.MustCLI("events", vm.MAC), "got ipxe-sb-shim.efi"))
	s.check(mentions(vm.Console(), "/loaders/shimx64.efi"))
}

func TestFirmwareUEFIInstallsOnce(t *testing.T) { testInstall(t, fedora, lab.UEFI) }

func TestFirmwareGRUBInstallsOnce(t *testing.T) {
	s := installSite(t, fedora)
	s.edit(fedora.profile(), "ignition_id:", "secure_boot: true\nignition_id:")
	s.server.Args = []string{"--loader-path", filepath.Join(s.OtherFirmware(), "trixie")}
	s.server.Start()
	s.StartDHCP(nameServer)
	vm := s.BootVM(lab.VMConfig{MAC: fedora.mac, Firmware: lab.SecureBoot, Blank: 1})
	s.await(lifecycle.Installed, vm.MAC)
	s.await(lifecycle.Ready, vm.MAC)
	s.check(mentions(s.server.MustCLI("events", vm.MAC), "got grubx64.efi", "sent to its disk"))
	s.expectBoots(vm, 1, 1)
	vm.Must("! efibootmgr | grep Fedora")
}

func TestFirmwareARM64(t *testing.T) {
	const config = `{"ignition":{"version":"3.4.0"}}`
	s := startSite(t, lab.ServerConfig{Files: files{
		"groups/arm.yaml": "selector: {arch: arm64}\nprofile: arm\n", "ignition/arm.ign": config,
		"profiles/arm.yaml": strings.NewReplacer("vmlinuz", "vmlinuz-arm64", "initrd.img", "initrd-arm64.img", "ttyS0", "ttyAMA0", "hexhyp}", "hexhyp}&arch=${buildarch}").Replace(profile) + "ignition_id: arm.ign\n",
	}})
	for _, name := range []string{"vmlinuz-arm64", "initrd-arm64.img"} {
		s.check(os.WriteFile(filepath.Join(s.server.AssetsPath, name), s.read(filepath.Join(s.OtherFirmware(), name)), 0o644))
	}
	s.StartDHCP()
	vm := s.BootVM(lab.VMConfig{MAC: mac(1), Firmware: lab.ARM64})
	vm.WaitConsole("LAB: aarch64 got " + config)
	s.await(lifecycle.Ready, vm.MAC)
	if m := s.machine(vm.MAC); m.Firmware != "uefi-arm64" {
		t.Errorf("it is %+v", m)
	}
}

// kernelOnly boots as far as the kernel, whose arguments show which NIC it came by.
const kernelOnly = "boot: {kernel: /assets/vmlinuz, initrd: [/assets/initrd.img], args: [console=ttyS0, quiet, 'nic=${netX/mac}']}\n"

func TestFirmwareSecondNIC(t *testing.T) {
	s := startSite(t, lab.ServerConfig{Files: files{groupPath(1): group(1, fmt.Sprintf("aliases: [%q]", mac(2))), "profiles/node.yaml": kernelOnly}})
	s.StartDHCP()
	vm := s.BootVM(lab.VMConfig{MAC: mac(2), Firmware: lab.UEFI, Args: []string{"-device", "virtio-net-pci,romfile=,mac=" + mac(1)}}) // with no cable
	vm.WaitConsole("nic=" + mac(2))
	if all := ask[[]lifecycle.MachineStatus](s, "machines"); len(all) != 1 || string(all[0].MAC) != mac(1) || all[0].Stage != lifecycle.Ready {
		t.Errorf("the machines are %+v", all)
	}
}

// documented returns the lines that the manual gives for a DHCP server.
func (s *site) documented(server string) string {
	_, rest, _ := strings.Cut(string(s.read(lab.Path(s.t, "docs/network.md"))), "```"+server+"\n")
	lines, _, _ := strings.Cut(rest, "```")
	return lines
}

func TestFirmwareWithoutProxyDHCP(t *testing.T) {
	for name, start := range map[string]func(s *site, write func(string) string){
		"dnsmasq": func(s *site, write func(string) string) {
			s.StartDHCP("--conf-file=" + write(s.documented("dnsmasq")))
		},
		"Kea": func(s *site, write func(string) string) {
			file := write(`{"Dhcp4": {"interfaces-config": {"interfaces": ["eth0"]}, "lease-database": {"type": "memfile", "persist": false},
				"subnet4": [{"id": 1, "subnet": "10.77.0.0/24", "pools": [{"pool": "10.77.0.100 - 10.77.0.200"}]}], ` + s.documented("kea") + `}}`)
			s.DHCPHost().Daemon("DHCP4_STARTED", "env", "KEA_PIDFILE_DIR="+filepath.Dir(file), "KEA_LOCKFILE_DIR=none", filepath.Join(s.OtherFirmware(), "kea-dhcp4"), "-c", file)
		},
		"ISC": func(s *site, write func(string) string) {
			file := write("authoritative; ping-check false; subnet 10.77.0.0 netmask 255.255.255.0 { range 10.77.0.100 10.77.0.200; }\n" + s.documented("dhcpd"))
			s.DHCPHost().Daemon("starting service", filepath.Join(s.OtherFirmware(), "dhcpd"), "-d", "--no-pid", "-cf", file, "-lf", write(""), "eth0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, lab.ServerConfig{Args: []string{"--no-proxy-dhcp"}, Files: files{groupPath(1): group(1), "profiles/node.yaml": kernelOnly}})
			start(s, func(text string) string {
				file := filepath.Join(t.TempDir(), "file")
				s.check(os.WriteFile(file, []byte(text), 0o644))
				return file
			})
			s.server.MustCLI(append([]string{"doctor", "--probe", "eth0"}, s.server.Flags()...)...)
			known, stranger := s.BootVM(lab.VMConfig{MAC: mac(1), Firmware: lab.UEFI}), s.BootVM(lab.VMConfig{MAC: mac(2), Firmware: lab.BIOS})
			known.WaitConsole("nic=" + mac(1))
			stranger.WaitConsole("LAB: disk boot")
			s.check(mentions(stranger.Console(), "Pilotlight: nothing to boot"))
		})
	}
}
