package releases

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

const fedoraSite = "https://builds.coreos.fedoraproject.org"

// stream is the part of Fedora CoreOS's stream metadata that a network boot and an install need.
type stream struct {
	Stream        string
	Architectures map[string]struct {
		Artifacts struct {
			Metal struct {
				Release string
				Formats struct {
					PXE struct{ Kernel, Initramfs, Rootfs artifact }
					Raw struct{ Disk artifact } `json:"raw.xz"`
				}
			}
		}
	}
}

type artifact struct{ Location, SHA256 string }

func fedoraCoreOS(ctx context.Context, q Query) (*profiles.Profile, error) {
	site := q.site(fedoraSite)
	source := assets.Image{URL: site + "/streams/" + q.Channel + ".json"}
	text, err := read(ctx, source.URL)
	if err != nil {
		return nil, err
	}
	var s stream
	if json.Unmarshal([]byte(text), &s) != nil || s.Stream != q.Channel {
		return nil, fmt.Errorf("%s is not the metadata of the stream %s"+checkMirror, source, q.Channel)
	}
	arch := "x86_64"
	if q.arm() {
		arch = "aarch64"
	}
	metal := s.Architectures[arch].Artifacts.Metal
	if !version.MatchString(metal.Release) {
		return nil, fmt.Errorf("%s has no bare-metal release for %s; check --arch", source, arch)
	}
	pin := func(a artifact) assets.Image {
		if rest, own := strings.CutPrefix(a.Location, fedoraSite+"/"); own { // a mirror's metadata is a plain copy
			a.Location = site + "/" + rest
		}
		return assets.Image{URL: a.Location, SHA256: a.SHA256}
	}
	pxe := metal.Formats.PXE
	images := map[string]assets.Image{"kernel": pin(pxe.Kernel), "initrd": pin(pxe.Initramfs), "rootfs": pin(pxe.Rootfs)}
	if q.Disk {
		images[diskImage] = pin(metal.Formats.Raw.Disk)
	}
	return &profiles.Profile{
		Name: fmt.Sprintf("Fedora CoreOS %s %s", q.Channel, metal.Release),
		Boot: profiles.Boot{
			Kernel: "${images.kernel}", Initrd: []string{"${images.initrd}"},
			Args: configArgs("coreos.live.rootfs_url=${images.rootfs}", "ignition.firstboot", "ignition.platform.id=metal"),
		},
		Images: images,
	}, nil
}
