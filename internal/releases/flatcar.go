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
	text, err := read(ctx, board+"current/version.txt")
	if err != nil {
		return nil, err
	}
	release := ""
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(strings.TrimSpace(line), "FLATCAR_VERSION="); found {
			release = strings.Trim(value, `"`)
		}
	}
	if !version.MatchString(release) {
		return nil, fmt.Errorf("%s names no FLATCAR_VERSION; check --mirror, and that no portal answers in its place", assets.Image{URL: board + "current/version.txt"})
	}
	p := &profiles.Profile{
		Name:   fmt.Sprintf("Flatcar %s %s", q.Channel, release),
		Boot:   profiles.Boot{Kernel: "${images.kernel}", Initrd: []string{"${images.initrd}"}, Args: configArgs("flatcar.first_boot=1")},
		Images: map[string]assets.Image{},
	}
	for _, f := range [][2]string{{"kernel", "flatcar_production_pxe.vmlinuz"}, {"initrd", "flatcar_production_pxe_image.cpio.gz"}} {
		image := assets.Image{URL: board + release + "/" + f[1]}
		digests, err := read(ctx, image.URL+".DIGESTS")
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(digests) { // MD5 and SHA-1 come first
			if words := strings.Fields(line); len(words) == 2 && words[1] == f[1] && len(words[0]) == 2*sha512.Size {
				image.SHA512 = words[0]
			}
		}
		if p.Images[f[0]] = image; image.SHA512 == "" {
			return nil, fmt.Errorf("%s.DIGESTS has no SHA-512 of that file, so it cannot be checked; try later, or another --mirror", image)
		}
	}
	return p, nil
}
