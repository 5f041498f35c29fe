package media

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat12"

	"github.com/pilotlight-boot/pilotlight/boot/tftp"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func templateOf(t *testing.T, loader string) (*Template, error) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "ipxe.efi"), []byte(loader), 0o600))
	loaders, err := tftp.FindLoaders([]string{dir})
	check(t, err)
	return NewTemplate(loaders)
}

func imageOf(t *testing.T, script string) (Image, []byte) {
	template, err := templateOf(t, "runs autoexec.ipxe")
	check(t, err)
	image, err := template.With([]byte(script))
	check(t, err)
	data, err := io.ReadAll(image.Open())
	check(t, err)
	return image, data
}

func TestTheEFIPartitionHasTheScript(t *testing.T) {
	const script = "#!ipxe\nchain http://boot.invalid\n"
	image, data := imageOf(t, script)
	check(t, iotest.TestReader(image.Open(), data)) // which reads parts of every size and offset

	name := filepath.Join(t.TempDir(), "stick")
	check(t, os.WriteFile(name, data, 0o600))
	stick, err := file.OpenFromPath(name, true)
	check(t, err)
	defer stick.Close()
	fat, err := fat12.Read(stick, int64(numberAt(data, 458))*512, int64(numberAt(data, 454))*512, 512)
	check(t, err)
	got, err := fat.ReadFile(autoexec)
	check(t, err)
	if strings.TrimRight(string(got), "\n")+"\n" != script {
		t.Errorf("iPXE would run %q", got)
	}
	// The installer's guard knows the image by these, in ignition/node/bin/disks.sh.
	if string(data[446:454]) != "\x80\xfe\xff\xff\xef\xfe\xff\xff" || string(data[32808:32818]) != "PILOTLIGHT" {
		t.Errorf("its partition is %x, and its label %q", data[446:462], data[32808:32818])
	}
}

func TestAnImageHasNoTraceOfWhenItWasMade(t *testing.T) {
	first, data := imageOf(t, "one")
	again, same := imageOf(t, "one")
	other, _ := imageOf(t, "two")
	if !bytes.Equal(data, same) || first.ID() != again.ID() || first.ID() == other.ID() {
		t.Errorf("the IDs are %s and %s, and %s with another script", first.ID(), again.ID(), other.ID())
	}
	// Two that are made in one second would be alike anyway.
	stamp := time.Now().UTC()
	for _, date := range [][]byte{[]byte(stamp.Format("20060102")), {byte(stamp.Year() - 1900), byte(stamp.Month()), byte(stamp.Day())}} {
		if at := bytes.Index(data[:numberAt(data, 454)*512], date); at >= 0 {
			t.Errorf("today's date is at %d", at)
		}
	}
}

func TestWhatCannotBeBootedIsNamed(t *testing.T) {
	image, _ := imageOf(t, "")
	if !strings.Contains(image.Lacks["bios"], "ipxe.lkrn") || image.Lacks["uefi"] != "" {
		t.Errorf("it lacks %q", image.Lacks)
	}
	if _, err := image.With(make([]byte, scriptBytes+1)); err == nil {
		t.Error("a script that does not fit was taken")
	}
	if _, err := templateOf(t, "Debian 12's"); err == nil || !strings.Contains(err.Error(), "such as Debian 13's") {
		t.Errorf("an iPXE that would ignore the script gives %v", err)
	}
}
