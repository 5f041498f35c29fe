// Package media makes the image that boots a machine without PXE: as a CD or from USB, under BIOS or UEFI.
// It has the installed iPXE, and a script that leads to the server.
package media

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"github.com/pilotlight-boot/pilotlight/boot/tftp"
)

const (
	// scriptBytes is the room that a template keeps for each copy of the script.
	scriptBytes = 4096
	efiBytes    = 2880 << 10
	label       = "PILOTLIGHT"
	// autoexec is in every iPXE for UEFI that runs a script from its own file system. Versions do not tell.
	autoexec = "autoexec.ipxe"
)

// Template is an image that lacks only its script. The same loaders always give the same bytes, so a BMC can
// read its parts at any time.
type Template struct {
	// Lacks says, for each firmware that it cannot boot, why not.
	Lacks map[string]string

	data    []byte
	digest  [sha256.Size]byte
	scripts []int // where each copy begins
}

func placeholder() []byte { return bytes.Repeat([]byte("#script\n"), scriptBytes/8) }

// NewTemplate fails if it could boot no machine.
func NewTemplate(loaders *tftp.Loaders) (*Template, error) {
	work, err := os.MkdirTemp("", "pilotlight-media")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	t := &Template{Lacks: map[string]string{}}
	files, mbr, err := biosFiles(loaders)
	if err != nil {
		files, t.Lacks["bios"] = map[string][]byte{}, err.Error()
	}
	programs := map[string][]byte{"/" + autoexec: placeholder()}
	for firmware, name := range map[string]string{"uefi": "BOOTX64.EFI", "uefi-arm64": "BOOTAA64.EFI"} {
		if program := loaders.Standalone(firmware); bytes.Contains(program, []byte(autoexec)) {
			programs["/EFI/BOOT/"+name] = program
		} else {
			t.Lacks[firmware] = "that needs an ipxe.efi which runs " + autoexec +
				", such as Debian 13's or iPXE 2's; name its folder with --loader-path"
		}
	}
	if len(t.Lacks) == 3 {
		return nil, fmt.Errorf("no image can be made for UEFI, as %s; nor for BIOS, as %s", t.Lacks["uefi"], t.Lacks["bios"])
	}
	if files["efi.img"], err = makeFAT(filepath.Join(work, "efi"), programs); err != nil {
		return nil, fmt.Errorf("make the image's EFI partition: %w", err)
	}
	if t.data, err = makeISO(work, files); err != nil {
		return nil, fmt.Errorf("make the image: %w", err)
	}
	clearDates(t.data)
	makeHybrid(t.data, mbr)
	for at := 0; bytes.Contains(t.data[at:], placeholder()); at += scriptBytes {
		at += bytes.Index(t.data[at:], placeholder())
		t.scripts = append(t.scripts, at)
	}
	t.digest = sha256.Sum256(t.data)
	return t, nil
}

// biosFiles takes ISOLINUX and its boot sector from iPXE's own image, so that no other package is needed.
func biosFiles(loaders *tftp.Loaders) (files map[string][]byte, mbr []byte, _ error) {
	kernel, kernelErr := os.ReadFile(loaders.Beside("ipxe.lkrn"))
	source, err := os.Open(loaders.Beside("ipxe.iso"))
	if err != nil {
		return nil, nil, errNoBIOS
	}
	defer source.Close()
	mbr = make([]byte, bootCodeBytes)
	_, mbrErr := io.ReadFull(source, mbr)
	iso, err := iso9660.Read(file.New(source, true), 0, 0, sector)
	if errors.Join(kernelErr, mbrErr, err) != nil {
		return nil, nil, errNoBIOS
	}
	files = map[string][]byte{"ipxe.krn": kernel, "script.ipx": placeholder(),
		"isolinux.cfg": []byte("DEFAULT ipxe\nLABEL ipxe\nKERNEL ipxe.krn\nINITRD script.ipx\n")}
	for _, name := range []string{"isolinux.bin", "ldlinux.c32"} {
		if files[name], err = iso.ReadFile(name); err != nil {
			return nil, nil, errNoBIOS
		}
	}
	return files, mbr, nil
}

var errNoBIOS = errors.New("that needs ipxe.lkrn and ipxe.iso, as in Debian's package ipxe; " +
	"install that, or name their folder with --loader-path")

func makeFAT(name string, files map[string][]byte) ([]byte, error) {
	// The library has no other way to fix the dates of its folders.
	if err := os.Setenv("SOURCE_DATE_EPOCH", "1577836800"); err != nil {
		return nil, err
	}
	image, err := file.CreateFromPath(name, efiBytes)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	fat, err := fat12.Create(image, efiBytes, 0, 512, label, true)
	if err != nil {
		return nil, err
	}
	if err := fat.Mkdir("/EFI/BOOT"); err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		f, err := fat.OpenFile(path, os.O_CREATE|os.O_RDWR)
		if err != nil {
			return nil, err
		}
		if _, err = f.Write(files[path]); errors.Join(err, f.Close()) != nil {
			return nil, fmt.Errorf("%s does not fit: %w", path, err)
		}
	}
	return os.ReadFile(name)
}

func makeISO(work string, files map[string][]byte) ([]byte, error) {
	const room = 64 << 20 // the file is sparse
	folder, name := filepath.Join(work, "files"), filepath.Join(work, "iso")
	err := os.Mkdir(folder, 0o700)
	for path, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, path), data, 0o600))
	}
	if err != nil {
		return nil, err
	}
	image, err := file.CreateFromPath(name, room)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	iso, err := iso9660.Create(image, room, 0, sector, folder)
	if err != nil {
		return nil, err
	}
	entries := []*iso9660.ElToritoEntry{{Platform: iso9660.EFI, Emulation: iso9660.NoEmulation, BootFile: "/efi.img"}}
	if files["isolinux.bin"] != nil {
		bios := &iso9660.ElToritoEntry{
			Platform: iso9660.BIOS, Emulation: iso9660.NoEmulation, BootFile: "/isolinux.bin", BootTable: true,
		}
		bios.SetLoadSize(4)
		entries = slices.Insert(entries, 0, bios)
	}
	catalogue := &iso9660.ElTorito{BootCatalog: "boot.cat", Entries: entries}
	if err := iso.Finalize(iso9660.FinalizeOptions{VolumeIdentifier: label, ElTorito: catalogue}); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(image, 0, room))
	if err != nil {
		return nil, err
	}
	return slices.Clone(data[:volumeSize(data)]), nil
}
