package tftp

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// maxLoaderSize is far above any iPXE build, and keeps a disk image that was
// linked by mistake out of memory.
const maxLoaderSize = 32 << 20

// Loaders is a set of boot loaders kept in memory, at most one for each kind of
// firmware. It never changes, so what is offered can always be fetched.
type Loaders struct {
	found []loader
	dirs  []string
}

type loader struct {
	firmware, name, path string
	content              []byte
}

// kind says how to find one firmware's loader.
type kind struct {
	firmware string
	// name is what it is served as, whatever the distribution calls it.
	name string
	// machine is the type in its PE header, or 0 if it has none.
	machine uint16
	// files are the names that it goes by, best first.
	files []string
}

// These suffixes on a firmware name the loaders that must be signed: a distribution's shim and its GRUB,
// and iPXE's own shim and the iPXE that it trusts.
const shimRole, grubRole, ipxeShimRole, signedIPXERole = "-shim", "-grub", "-ipxe-shim", "-signed-ipxe"

func kinds() []kind {
	const amd64, arm64 = pe.IMAGE_FILE_MACHINE_AMD64, pe.IMAGE_FILE_MACHINE_ARM64
	shim := func(name string) []string { return []string{name + ".signed.latest", name + ".signed", name} }
	grub := func(end string) []string { return []string{"grubnet" + end + ".signed", "grubnet" + end, "grub" + end} }
	return []kind{
		{"bios", "undionly.kpxe", 0, []string{"undionly.kpxe", "undionly.kkpxe", "ipxe.pxe"}},
		{"uefi", "ipxe.efi", amd64, []string{
			"ipxe-amd64.efi", "ipxe-x86_64.efi", "x86_64/ipxe.efi", "x86_64-efi/ipxe.efi", "ipxe.efi",
			"ipxe-snponly-x86_64.efi", "snp-x86_64.efi", "x86_64/snponly.efi", "snponly.efi",
		}},
		{"uefi-arm64", "ipxe-arm64.efi", arm64, []string{
			"ipxe-arm64.efi", "ipxe-aarch64.efi", "arm64/ipxe.efi", "arm64-efi/ipxe.efi", "aarch64/ipxe.efi",
			"arm64-efi/snponly.efi", "snp-arm64.efi", "ipxe.efi", "snponly.efi",
		}},
		// iPXE's shim asks for its own name without "-shim". It comes first, as find must know it.
		{"uefi" + ipxeShimRole, "ipxe-sb-shim.efi", amd64, []string{"x86_64-sb/ipxe-shim.efi", "ipxe-shim.efi"}},
		{"uefi" + signedIPXERole, "ipxe-sb.efi", amd64, []string{"x86_64-sb/ipxe.efi", "ipxe.efi"}},
		{"uefi-arm64" + ipxeShimRole, "ipxe-arm64-sb-shim.efi", arm64, []string{"arm64-sb/ipxe-shim.efi", "ipxe-shim.efi"}},
		{"uefi-arm64" + signedIPXERole, "ipxe-arm64-sb.efi", arm64, []string{"arm64-sb/ipxe.efi", "ipxe.efi"}},
		// Shim asks for GRUB by these names. Of Debian's GRUBs, only grubnet boots from the network.
		{"uefi" + shimRole, "shimx64.efi", amd64, shim("shimx64.efi")},
		{"uefi" + grubRole, "grubx64.efi", amd64, grub("x64.efi")},
		{"uefi-arm64" + shimRole, "shimaa64.efi", arm64, shim("shimaa64.efi")},
		{"uefi-arm64" + grubRole, "grubaa64.efi", arm64, grub("aa64.efi")},
	}
}

// distributionDirs are where iPXE is installed: the first by Debian and Ubuntu,
// the second by Fedora, RHEL, Arch and SUSE. Alpine's /usr/share/alpine-ipxe is
// left out, as those builds run Alpine's own script instead of the one offered.
// The rest have Debian's and Ubuntu's shim and GRUB.
var distributionDirs = []string{"/usr/lib/ipxe", "/usr/share/ipxe", "/usr/local/share/ipxe",
	"/usr/lib/shim", "/usr/lib/grub/x86_64-efi-signed", "/usr/lib/grub/arm64-efi-signed"}

// FindLoaders reads the loaders in dirs, or, given none, in the folders
// where distributions install them. Earlier folders win, and symbolic links are
// followed. It fails if there is no loader at all, if one cannot be read, or if
// a folder that was named does not exist.
func FindLoaders(dirs []string) (*Loaders, error) {
	for _, dir := range dirs {
		info, err := os.Stat(dir)
		if err != nil {
			return nil, fmt.Errorf("--loader-path: %w", err)
		}
		if !info.IsDir() {
			return nil, fmt.Errorf("--loader-path: %s is a file; name the folder that contains it", dir)
		}
	}
	if len(dirs) == 0 {
		dirs = distributionDirs
	}
	loaders := &Loaders{dirs: dirs}
	for _, k := range kinds() {
		if err := loaders.find(k, dirs); err != nil {
			return nil, fmt.Errorf("read the %s loader: %w", k.firmware, err)
		}
	}
	if len(loaders.found) == 0 {
		return nil, fmt.Errorf("no iPXE loader in %s: install the package ipxe (Debian, Ubuntu, Arch), "+
			"ipxe-bootimgs-x86 (Fedora, RHEL) or ipxe-bootimgs (SUSE), or pass --loader-path with a folder "+
			"that contains undionly.kpxe, ipxe.efi or ipxe-arm64.efi", strings.Join(dirs, ", "))
	}
	return loaders, nil
}

// find adds the best loader of a kind, if there is one.
func (l *Loaders) find(k kind, dirs []string) error {
	for _, dir := range dirs {
		for _, file := range k.files {
			path := filepath.Join(dir, file)
			content, err := readLoader(path)
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
				continue
			}
			if err != nil {
				return err
			}
			// iPXE's archive also has its shim under a distribution's name, and that one trusts no kernel.
			isIPXEShim := func(found loader) bool {
				return strings.HasSuffix(found.firmware, ipxeShimRole) && bytes.Equal(found.content, content)
			}
			if k.accepts(file, content) && (!k.has(shimRole) || !slices.ContainsFunc(l.found, isIPXEShim)) {
				l.found = append(l.found, loader{k.firmware, k.name, path, content})
				return nil
			}
		}
	}
	return nil
}

func (k kind) has(role string) bool { return strings.HasSuffix(k.firmware, role) }

// accepts tells EFI loaders apart by their headers, since a plain ipxe.efi is
// built for whichever architecture the package was. Without a header to go by,
// a plain name means x86-64.
func (k kind) accepts(file string, content []byte) bool {
	if (k.has(shimRole) || k.has(grubRole) || k.has(signedIPXERole)) && !signed(content) {
		return false // Debian installs an unsigned shim beside the signed one
	}
	if machine, ok := peMachine(content); ok && k.machine != 0 {
		return machine == k.machine
	}
	return k.machine != pe.IMAGE_FILE_MACHINE_ARM64 || strings.Contains(file, "64")
}

// signed reports whether an EFI program carries a signature. Only the firmware can judge whose.
func signed(content []byte) bool {
	program, err := pe.NewFile(bytes.NewReader(content))
	if err != nil {
		return false
	}
	header, ok := program.OptionalHeader.(*pe.OptionalHeader64)
	return ok && header.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY].Size > 0
}

// peMachine returns the architecture of an EFI program.
func peMachine(content []byte) (uint16, bool) {
	const pointerAt, signature = 0x3c, "PE\x00\x00"
	if len(content) < pointerAt+4 || !bytes.HasPrefix(content, []byte("MZ")) {
		return 0, false
	}
	offset := min(uint64(binary.LittleEndian.Uint32(content[pointerAt:])), uint64(len(content)))
	header, ok := bytes.CutPrefix(content[offset:], []byte(signature))
	if !ok || len(header) < 2 {
		return 0, false
	}
	return binary.LittleEndian.Uint16(header), true
}

func readLoader(path string) ([]byte, error) {
	// Stat comes first because opening a pipe would block.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() == 0 || info.Size() > maxLoaderSize:
		return nil, fmt.Errorf("%s cannot be a boot loader, at %d bytes: replace or remove it", path, info.Size())
	}
	return os.ReadFile(path)
}

// Name returns the name under which the loader for "bios", "uefi" (x86-64) or "uefi-arm64" is served.
func (l *Loaders) Name(firmware string) (string, bool) {
	for _, found := range l.found {
		if found.firmware == firmware {
			return found.name, true
		}
	}
	return "", false
}

// Standalone returns the loader for a firmware, unless it can drive only the NIC that it was loaded from.
func (l *Loaders) Standalone(firmware string) []byte {
	for _, found := range l.found {
		if found.firmware == firmware && !strings.Contains(filepath.Base(found.path), "snponly") {
			return found.content
		}
	}
	return nil
}

// Beside returns the path of another file in the loaders' folders, or "".
func (l *Loaders) Beside(name string) string {
	for _, dir := range l.dirs {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// Chain is a signed shim, and the loader that it starts: iPXE or GRUB.
type Chain struct {
	Shim, Loader string
	IPXE         bool
}

// SecureBoot returns the chain for "uefi" or "uefi-arm64". It prefers iPXE, which needs
// nothing of the site's DHCP server.
func (l *Loaders) SecureBoot(firmware string) (Chain, bool) {
	for _, roles := range []Chain{{ipxeShimRole, signedIPXERole, true}, {shimRole, grubRole, false}} {
		shim, hasShim := l.Name(firmware + roles.Shim)
		loader, hasLoader := l.Name(firmware + roles.Loader)
		if hasShim && hasLoader {
			return Chain{shim, loader, roles.IPXE}, true
		}
	}
	return Chain{}, false
}

// Content returns the loader that is served under name. The caller must not modify it.
func (l *Loaders) Content(name string) ([]byte, bool) {
	for _, found := range l.found {
		if found.name == name {
			return found.content, true
		}
	}
	return nil, false
}

// String lists each firmware and the file that its loader was read from.
func (l *Loaders) String() string {
	parts := make([]string, len(l.found))
	for i, found := range l.found {
		parts[i] = found.firmware + "=" + found.path
	}
	return strings.Join(parts, " ")
}
