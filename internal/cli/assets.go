package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/releases"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) assets() *cobra.Command {
	list := a.remote("list", "List the assets and the cached images", a.listAssets)
	push := a.destructive(a.remote("push FILE [NAME]", "Upload a file, to be served as /assets/NAME", a.pushAsset))
	push.ValidArgsFunction = nil // the shell completes file names
	return parent("assets", "List, upload and download kernels and images", list, push, a.pull(), a.prune())
}

func (a *app) pushAsset(ctx context.Context, api *client.Client, args []string) error {
	ref := definitions.Ref{Kind: kindAsset, ID: filepath.Base(args[0])}
	if len(args) == 2 {
		ref.ID = args[1]
	}
	blob, err := assets.FileBlob(ctx, args[0], nil)
	if err != nil {
		return err
	}
	asset, err := api.Asset(ctx, ref.ID)
	if asset.SHA256 != blob.Digest {
		if err == nil {
			err = a.confirmForeign(ctx, ref, asset.File, asset.Writer, "overwritten")
		}
		if err == nil || client.IsNotFound(err) {
			asset, err = api.PutAsset(ctx, client.AssetWrite{Name: ref.ID, Over: asset.SHA256}, blob)
		}
	}
	return a.result(asset, err, func() { a.printf("/assets/%s has sha256 %s\n", asset.Name, asset.SHA256) })
}

func (a *app) listAssets(ctx context.Context, api *client.Client, _ []string) (err error) {
	var all struct {
		Assets []wire.OwnedAsset  `json:"assets"`
		Images []wire.CachedImage `json:"images"`
	}
	all.Assets, err = api.Assets(ctx)
	if err == nil {
		all.Images, err = api.Images(ctx)
	}
	return a.result(all, err, func() {
		a.printAssets(all.Assets)
		if len(all.Images) > 0 {
			a.printf("\n")
			a.printImages(all.Images)
		}
	})
}

func (a *app) showAssets(ctx context.Context, api *client.Client, args []string) error {
	if len(args) == 0 {
		all, err := api.Assets(ctx)
		return a.result(all, err, func() { a.printAssets(all) })
	}
	asset, err := api.Asset(ctx, args[0])
	return a.result(asset, err, func() {
		a.fields("name", asset.Name, "bytes", fmt.Sprint(asset.Size), "sha256", asset.SHA256,
			"owner", ownerText(asset.File, asset.Writer))
	})
}

func (a *app) printAssets(all []wire.OwnedAsset) {
	a.table(rowsOf(all, "NAME,BYTES,OWNER", func(asset wire.OwnedAsset) []string {
		return []string{asset.Name, fmt.Sprint(asset.Size), ownerText(asset.File, asset.Writer)}
	}))
}

func (a *app) deleteAsset(ctx context.Context, api *client.Client, name string) error {
	change := wire.Change{Ref: definitions.Ref{Kind: kindAsset, ID: name}, Action: wire.Deleted}
	current, err := api.Asset(ctx, name)
	if err == nil {
		err = a.confirmForeign(ctx, change.Ref, current.File, current.Writer, "deleted")
	}
	if err == nil {
		err = api.DeleteAsset(ctx, name, current.SHA256)
	}
	if client.IsNotFound(err) {
		change.Action, err = wire.Unchanged, nil
	}
	return a.result(change, err, func() { a.printDeleted(change) })
}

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
		return a.result(profile, err, func() { a.printf("pinned %s in %s\n", profile.Name, strings.Join(pins, ", ")) })
	}
	text, err := wire.YAML(&definitions.Profile{Profile: *profile})
	return a.result(profile, err, func() { a.printf("%s# ignition_id: name your config here\n", text) })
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

func bytesText(n int64) string {
	size := float64(n)
	for _, unit := range []string{"KiB", "MiB", "GiB"} {
		size /= 1024
		if n >= 1024 && (size < 1000 || unit == "GiB") {
			return fmt.Sprintf("%.1f %s", size, unit)
		}
	}
	return fmt.Sprintf("%d B", n)
}

func (a *app) printImages(images []wire.CachedImage) {
	a.table(rowsOf(images, "IMAGE,STATE,SIZE,DIGEST,USED BY", func(i wire.CachedImage) []string {
		users := cmp.Or(strings.Join(mapped(i.UsedBy, definitions.Ref.String), ", "), "nothing")
		return []string{i.URL, string(i.State), bytesText(i.Bytes), fmt.Sprintf("%.12s", i.Digest), users}
	}))
	for _, image := range images {
		if image.State == assets.ImageFailed {
			a.printf("problem: %s\n", image.Problem)
		}
	}
}

func (a *app) prune() *cobra.Command {
	var dryRun bool
	prune := func(ctx context.Context, api *client.Client, _ []string) error {
		images, err := api.Prune(ctx, dryRun)
		return a.result(images, err, func() {
			var freed int64
			for _, image := range images {
				freed += image.Bytes
				a.printf("%s\n", cmp.Or(image.URL, image.Digest))
			}
			verb := cmp.Or(when(dryRun, "would remove"), "removed")
			a.printf("%s %s, %s\n", verb, count(len(images), "image"), bytesText(freed))
		})
	}
	c := a.remote("prune", "Remove the cached images that no profile or bundle names", prune)
	c.Flags().BoolVar(&dryRun, "dry-run", false, "list the images, but remove none")
	return c
}
