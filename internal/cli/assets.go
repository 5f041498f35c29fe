package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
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
