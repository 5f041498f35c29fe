package releases

import (
	"context"
	"crypto/sha512"
	"fmt"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// flatcar reads BOARD/current/version.txt, and then that version's own folder, as
// current may move in between. Each file there has a FILE.DIGESTS.
func flatcar(ctx context.Context, q Query) (*profiles.Profile, error) {
	board := q.site("https://"+q.Channel+".release.flatcar-linux.net") + "/amd64-usr/"
	if q.arm() {
		board = strings.TrimSuffix(board, "amd64-usr/") + "arm64-usr/"
	}
	current := assets.Image{URL: board + "current/version.txt"}
	text, err := read(ctx, current.URL)
	if err != nil {
		return nil, err
	}
	number := ""
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(strings.TrimSpace(line), "FLATCAR_VERSION="); found {
			number = strings.Trim(value, `"`)
		}
	}
	if !version.MatchString(number) {
		return nil, fmt.Errorf("%s names no FLATCAR_VERSION"+checkMirror, current)
	}
	p := &profiles.Profile{
		Name: fmt.Sprintf("Flatcar %s %s", q.Channel, number),
		Boot: profiles.Boot{Kernel: "${images.kernel}", Initrd: []string{"${images.initrd}"},
			Args: configArgs("flatcar.first_boot=1")},
		Images: map[string]assets.Image{},
	}
	files := []struct{ name, suffix string }{{"kernel", "pxe.vmlinuz"}, {"initrd", "pxe_image.cpio.gz"},
		{diskImage, "image.bin.bz2"}}
	if !q.Disk {
		files = files[:2]
	}
	for _, f := range files {
		file := "flatcar_production_" + f.suffix
		image := assets.Image{URL: board + number + "/" + file}
		digests, err := read(ctx, image.URL+".DIGESTS")
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(digests) { // MD5 and SHA-1 come first
			if words := strings.Fields(line); len(words) == 2 && words[1] == file && len(words[0]) == 2*sha512.Size {
				image.SHA512 = words[0]
			}
		}
		p.Images[f.name] = image
		if image.SHA512 == "" {
			return nil, fmt.Errorf("%s.DIGESTS has no SHA-512 of that file, so it cannot be checked; "+
				"try later, or another --mirror", image)
		}
	}
	return p, nil
}
