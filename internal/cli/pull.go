package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/releases"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) pull() *cobra.Command {
	var q releases.Query
	var pins []string
	pull := func(ctx context.Context, api *client.Client, args []string) error {
		if len(args) > 0 {
			q.System, q.Channel = args[0], strings.Join(args[1:], "")
			return a.pullRelease(ctx, api, q, pins)
		} else if pins != nil {
			return usagef("--pin needs a system and a channel, such as flatcar stable")
		}
		images, err := api.Pull(ctx, nil, a.progressBars())
		return a.result(images, err, func() {
			a.printf("the cache has every image that the definitions name: %s\n", count(len(images), "image"))
		})
	}
	c := a.remote("pull [SYSTEM] [CHANNEL]", "Download images into the server's cache", pull)
	c.Long = `Make the server download every image that a profile or a bundle names, and verify those already cached.
With flatcar or fedora-coreos and a channel, download its current version, check its OpenPGP signatures, and print a
profile that pins it. With --pin, write its images into a profile of your own instead.`
	c.Flags().StringVar(&q.Arch, "arch", "amd64", "the `architecture` to download: amd64 or arm64")
	c.Flags().StringVar(&q.Mirror, "mirror", "", "the `URL` of a mirror of the system's download site")
	c.Flags().StringVar(&q.Keys, "keys", "", "a `file` or URL with the system's public keys, in place of its own site")
	c.Flags().StringArrayVar(&q.Fingerprints, "fingerprint", nil, "also trust the key that has this `fingerprint`")
	c.Flags().StringArrayVar(&pins, "pin", nil, "rewrite the images in this profile's YAML `file`; repeatable")
	onlyOnCommandLine(c, "pin")
	return c
}

func (a *app) pullRelease(ctx context.Context, api *client.Client, q releases.Query, pins []string) error {
	if err := q.Check(); err != nil {
		return usage{err}
	}
	var files []*releases.ProfileFile
	for _, name := range pins {
		file, err := releases.ReadProfileFile(name, q.System)
		if err != nil {
			return err
		}
		files, q.Disk = append(files, file), q.Disk || file.HasDisk()
	}
	release, err := releases.Resolve(ctx, q)
	if err != nil {
		return err
	}
	profile := release.Profile
	if _, err := api.Pull(ctx, slices.Collect(maps.Values(profile.Images)), a.progressBars()); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(profile.Images)) {
		image := profile.Images[name]
		signer, err := api.Verify(ctx, wire.Verify{Image: image, Signature: release.Signatures[name], Keys: release.Keys})
		if err != nil {
			return fmt.Errorf("%w; do not boot it, and try another --mirror or newer --keys", err)
		}
		if err := q.CheckSigner(image, signer.Fingerprint); err != nil {
			return err
		}
		a.notef("the %s is signed by %s", name, signer.Fingerprint)
	}
	if files != nil {
		for _, file := range files {
			err = errors.Join(err, file.Pin(profile.Images))
		}
		if err == nil {
			a.awaitPins(ctx, api, pins, profile.Images["kernel"])
		}
		return a.result(profile, err, func() { a.printf("pinned %s in %s\n", profile.Name, strings.Join(pins, ", ")) })
	}
	text, err := wire.YAML(&definitions.Profile{Profile: *profile})
	return a.result(profile, err, func() { a.printf("%s# ignition_id: name your config here\n", text) })
}

// reloadWithin allows for a file system that sends no change notifications.
const reloadWithin = 15 * time.Second

// awaitPins lets the next command see the new version, if the server has profiles from files of those names.
func (a *app) awaitPins(ctx context.Context, api *client.Client, pins []string, kernel assets.Image) {
	names := mapped(pins, filepath.Base)
	stale := func(o definitions.Object) bool {
		return slices.Contains(names, filepath.Base(o.About().File)) &&
			o.(*definitions.Profile).Images["kernel"].Digest() != kernel.Digest()
	}
	for deadline := time.Now().Add(reloadWithin); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if served, err := api.List(ctx, definitions.KindProfile); err != nil || !slices.ContainsFunc(served, stale) {
			return // the files are pinned in any case
		}
	}
	a.notef("the server still has the earlier version; if it reads these files, pilotlight status says why")
}

// progressBars returns a function that draws a bar for each image. Off a terminal, it prints a line every 25%.
func (a *app) progressBars() func([]wire.CachedImage) {
	const width = 20
	redraw, drawn, printed := isTerminal(a.Stderr), 0, map[string]string{}
	return func(images []wire.CachedImage) {
		if redraw && drawn > 0 {
			fmt.Fprintf(a.Stderr, "\x1b[%dA\x1b[J", drawn)
		}
		drawn = len(images)
		for _, image := range images {
			filled := 0
			if image.Size > 0 {
				filled = int(min(width, width*image.Bytes/image.Size))
			}
			if step := fmt.Sprint(image.State, filled/5); redraw || printed[image.Digest] != step {
				printed[image.Digest] = step
				name, bar := path.Base(image.URL), strings.Repeat("#", filled)
				a.notef("%-32s [%-*s] %9s %s", name[max(0, len(name)-32):], width, bar, bytesText(image.Bytes), image.State)
			}
		}
	}
}
