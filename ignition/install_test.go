//go:build linux

package ignition

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
)

// newInstallNode has two disks, of which its server chooses the one that by-id/chosen leads to. The server
// runs the file "meanwhile" while the image is fetched.
func newInstallNode(t *testing.T, system string) *scriptNode {
	n := newScriptNode(t)
	for _, name := range []string{"guard.sh", "disks.sh", "install.sh"} {
		n.write("home/bin/"+name, string(embedded("bin/"+name)))
	}
	n.write("home/config", fmt.Sprintf("url\thttps://server.invalid\nquery\tmac=1\nprofile\tp\ninstall\t%s\n"+
		"config_url\thttp://server.invalid/ignition\nimage\thttp://server.invalid/image.bin\ndigest\t%x\n",
		system, sha256.Sum256([]byte("image.bin"))))
	n.write("etc/coreos/installer.d/pilotlight.yaml", "offline: true\n")
	n.write("meanwhile", "")
	n.write("lsblk", `NAME="sda" SERIAL="1"`+"\n"+`NAME="sdb" SERIAL="2"`+"\n"+`NAME="loop0"`+"\n")
	n.attach("sda", "pci", "0", make([]byte, 64<<10))
	n.attach("sdb", "pci", "0", make([]byte, 64<<10))
	n.check(os.MkdirAll(n.path("dev/disk/by-id"), 0o700))
	n.check(os.Symlink("../../sdb", n.path("dev/disk/by-id/chosen")))
	n.tool("lsblk", "cat lsblk")
	n.tool("udevadm", "")
	n.tool("flatcar-install", `echo "${2##*/} $(cat "$4") $(cat "$6")" >written`)
	n.tool("curl", `for arg; do [[ ${last-} != --output ]] || out=$arg; last=$arg; done
case $last in
  */guard) echo >>surveys; printf 'attempt\t1\ndisk\t/dev/disk/by-id/chosen\ndisk_name\t%s\n' "$(basename "$(readlink dev/disk/by-id/chosen)")" >"$out"; printf 200 ;;
  *) printf %s "${last##*/}" >"$out"; [[ $last != *.bin ]] || source meanwhile ;;
esac`)
	return n
}

func (n *scriptNode) install() (output string, err error) {
	for _, n.script = range []string{"guard.sh", "install.sh"} {
		cmd := n.command()
		cmd.Env = append(cmd.Env, "PILOTLIGHT_ROOT="+n.dir)
		out, err := cmd.CombinedOutput()
		if output += string(out); err != nil {
			return output, err
		}
	}
	return output, nil
}

func TestTheDiskIsCheckedAgainJustBeforeTheWrite(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile, written string
		surveys            int
	}{
		"nothing changes":          {"", "sdb image.bin ignition\n", 1},
		"the disks change names":   {"ln -sfn ../../sda dev/disk/by-id/chosen", "sda image.bin ignition\n", 2},
		"its name goes to another": {`sed -i 's/"2"/"3"/' lsblk`, "sdb image.bin ignition\n", 2},
		"the disk goes":            {"rm dev/sdb", "", 4},
		"the disks keep changing":  {`echo 'echo "NAME=\"sda\" SERIAL=\"$RANDOM$RANDOM\""' >>tools/lsblk`, "", 4},
		"the image arrives broken": {`echo >>"$out"`, "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newInstallNode(t, "flatcar")
			n.write("meanwhile", c.meanwhile)
			output, err := n.install()
			if n.read("written") != c.written || len(n.read("surveys")) != c.surveys ||
				(err != nil) != (c.written == "") || err != nil && !strings.Contains(output, "nothing was written") {
				t.Errorf("after %d surveys it wrote %q: %v\n%s", len(n.read("surveys")), n.read("written"), err, output)
			}
		})
	}
}

func TestCoreOSInstallerIsGivenItsDiskOnlyOnceThatIsChecked(t *testing.T) {
	for meanwhile, given := range map[string]bool{"": true, "rm dev/sdb": false} {
		n := newInstallNode(t, "fedora-coreos")
		n.write("meanwhile", meanwhile)
		output, err := n.install()
		config := n.read("etc/coreos/installer.d/pilotlight.yaml")
		if (err == nil) != given || strings.Contains(config, "dest-device: "+n.path("dev/sdb")+"\n") != given {
			t.Errorf("its config is\n%s%v\n%s", config, err, output)
		}
	}
}

func TestTheSurveyListsEachDiskWithItsLinksAndItsBus(t *testing.T) {
	n := newInstallNode(t, "flatcar")
	n.attach("sdc", "pci/usb2/2-1", "0", make([]byte, 64<<10))
	n.write("lsblk", n.read("lsblk")+`NAME="sdc" TRAN="sata"`+"\n")
	n.write("sys/class/dmi/id/product_name", "C100\tfound\n")
	_, err := n.install()
	n.check(err)
	survey := n.read("run/survey")
	for _, line := range []string{"model C100 found", `disk NAME="sdb" SERIAL="2" USB="0" LINKS=" /dev/disk/by-id/chosen"`,
		`disk NAME="sdc" TRAN="sata" USB="1" LINKS=""`} {
		if !strings.Contains(survey, "\nhardware\t"+line+"\n") || strings.Contains(survey, "loop0") {
			t.Errorf("%s is not in\n%s", line, survey)
		}
	}
}
