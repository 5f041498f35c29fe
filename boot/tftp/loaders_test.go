package tftp

import (
	"debug/pe"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// efi is the start of an EFI program for a machine type.
func efi(machine uint16) string {
	header := make([]byte, 0x40)
	copy(header, "MZ")
	header[0x3c] = 0x40
	return string(binary.LittleEndian.AppendUint16([]byte(string(header)+"PE\x00\x00"), machine))
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contentFor(t *testing.T, loaders *Loaders, firmware string) string {
	t.Helper()
	name, offered := loaders.Name(firmware)
	content, served := loaders.Content(name)
	if offered != served {
		t.Errorf("%s: offered is %t, but served is %t", firmware, offered, served)
	}
	return string(content)
}

func TestDistributionLayouts(t *testing.T) {
	x86, arm, i386 := efi(pe.IMAGE_FILE_MACHINE_AMD64), efi(pe.IMAGE_FILE_MACHINE_ARM64), efi(pe.IMAGE_FILE_MACHINE_I386)
	for _, tc := range []struct {
		name              string
		files             map[string]string
		bios, uefi, arm64 string
	}{
		{"Debian 12", map[string]string{"undionly.kpxe": "b", "ipxe.pxe": "other", "ipxe.efi": x86, "snponly.efi": x86 + "other"}, "b", x86, ""},
		{"Debian 13", map[string]string{"undionly.kpxe": "b", "ipxe-amd64.efi": x86, "ipxe-arm64.efi": arm}, "b", x86, arm},
		{"Fedora", map[string]string{"undionly.kpxe": "b", "ipxe-x86_64.efi": x86, "arm64-efi/snponly.efi": arm}, "b", x86, arm},
		{"Arch", map[string]string{"ipxe.pxe": "b", "x86_64/ipxe.efi": x86, "x86_64/ipxe-arch.efi": x86 + "other"}, "b", x86, ""},
		{"SUSE", map[string]string{"undionly.kpxe": "b", "ipxe-x86_64.efi": x86, "snp-arm64.efi": arm}, "b", x86, arm},
		{"a plain name on arm64", map[string]string{"ipxe.efi": arm}, "", "", arm},
		{"a plain name on i386", map[string]string{"undionly.kpxe": "b", "ipxe.efi": i386}, "b", "", ""},
		{"no header to go by", map[string]string{"ipxe.efi": "u"}, "", "u", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			loaders, err := FindLoaders([]string{folder(t, tc.files)})
			must(t, err)
			for firmware, want := range map[string]string{"bios": tc.bios, "uefi": tc.uefi, "uefi-arm64": tc.arm64, "": ""} {
				if got := contentFor(t, loaders, firmware); got != want {
					t.Errorf("%q: got %q, want %q, from %s", firmware, got, want, loaders)
				}
			}
		})
	}
}

func TestLinksAreFollowedAndEarlierFoldersWin(t *testing.T) {
	boot, first := folder(t, map[string]string{"ipxe.efi": "linked"}), t.TempDir()
	must(t, os.Symlink(filepath.Join(boot, "ipxe.efi"), filepath.Join(first, "ipxe.efi")))
	must(t, os.Symlink(filepath.Join(boot, "dangling"), filepath.Join(first, "undionly.kpxe")))
	loaders, err := FindLoaders([]string{first, folder(t, map[string]string{"ipxe.efi": "second", "undionly.kpxe": "second"})})
	must(t, err)
	must(t, os.RemoveAll(boot))
	if uefi, bios := contentFor(t, loaders, "uefi"), contentFor(t, loaders, "bios"); uefi != "linked" || bios != "second" {
		t.Errorf("uefi = %q, bios = %q", uefi, bios)
	}
}

func TestFindLoadersErrors(t *testing.T) {
	hollow := folder(t, map[string]string{"ipxe.efi": ""})
	for want, dir := range map[string]string{
		"install the package ipxe": t.TempDir(),
		"pass --loader-path":       t.TempDir(),
		"no such file":             filepath.Join(hollow, "typo"),
		"name the folder":          filepath.Join(hollow, "ipxe.efi"),
		"at 0 bytes":               hollow,
		"not a regular file":       folder(t, map[string]string{"ipxe.efi/x": "x"}),
	} {
		if _, err := FindLoaders([]string{dir}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func FuzzPEMachine(f *testing.F) {
	f.Add([]byte(efi(pe.IMAGE_FILE_MACHINE_ARM64)))
	f.Add([]byte("MZ" + strings.Repeat("\xff", 64)))
	f.Fuzz(func(t *testing.T, content []byte) {
		if _, ok := peMachine(content); ok && !strings.Contains(string(content), "PE\x00\x00") {
			t.Error("found a header where there is none")
		}
	})
}

func TestOnlyASignedShimIsTaken(t *testing.T) {
	program := func(signatureSize uint32) string {
		optional := pe.OptionalHeader64{Magic: 0x20b, NumberOfRvaAndSizes: 16}
		optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY].Size = signatureSize
		content := []byte("MZ" + strings.Repeat("\x00", 0x3a) + "\x40\x00\x00\x00PE\x00\x00")
		for _, header := range []any{pe.FileHeader{Machine: pe.IMAGE_FILE_MACHINE_AMD64, SizeOfOptionalHeader: uint16(binary.Size(optional))}, optional} {
			content, _ = binary.Append(content, binary.LittleEndian, header)
		}
		return string(content)
	}
	for signatureSize, want := range map[uint32]bool{0: false, 100: true} {
		loaders, err := FindLoaders([]string{folder(t, map[string]string{"shimx64.efi": program(signatureSize), "grubnetx64.efi.signed": program(100)})})
		must(t, err)
		if chain, found := loaders.SecureBoot("uefi"); found != want || found && chain.Loader != "grubx64.efi" {
			t.Errorf("with a signature of %d bytes: %s", signatureSize, loaders)
		}
	}

	// iPXE's own archive, by its top folder or by the signed one, and then a distribution's loaders.
	distribution := folder(t, map[string]string{"shimx64.efi": program(100), "grubx64.efi": program(101)})
	for _, in := range []string{"x86_64-sb/", ""} {
		ipxe := folder(t, map[string]string{in + "ipxe-shim.efi": program(1), in + "shimx64.efi": program(1), in + "ipxe.efi": program(2)})
		loaders, err := FindLoaders([]string{ipxe, distribution})
		must(t, err)
		chain, _ := loaders.SecureBoot("uefi")
		if !chain.IPXE || chain.Loader != strings.Replace(chain.Shim, "-shim", "", 1) {
			t.Errorf("the chain is %+v", chain)
		}
		for name, want := range map[string]uint32{chain.Shim: 1, chain.Loader: 2, "shimx64.efi": 100} {
			if got, _ := loaders.Content(name); string(got) != program(want) {
				t.Errorf("%s is another file: %s", name, loaders)
			}
		}
	}
}
