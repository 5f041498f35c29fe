package cli

import (
	"context"
	"path/filepath"
	"strconv"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) assets() *cobra.Command {
	list := a.remote("list", "List what /assets/ serves, and the image cache", a.listAssets)
	push := a.remote("push FILE [NAME]", "Upload a file, to be served as /assets/NAME", func(ctx context.Context, api *client.Client, args []string) error {
		name := filepath.Base(args[0])
		if len(args) == 2 {
			name = args[1]
		}
		blob, err := assets.FileBlob(args[0], nil)
		if err != nil {
			return err
		}
		asset, err := a.pushAsset(ctx, api, name, blob)
		if err != nil {
			return err
		}
		return a.show(asset, func() { a.printf("/assets/%s has sha256 %s\n", asset.Name, asset.SHA256) })
	})
	push.ValidArgsFunction = nil // files
	return parent("assets", "List, upload and download kernels and images", list, a.destructive(push), a.pull(), a.prune())
}

func (a *app) pushAsset(ctx context.Context, api *client.Client, name string, blob *assets.Blob) (wire.OwnedAsset, error) {
	current, err := api.Asset(ctx, name)
	if current.SHA256 == blob.Digest {
		return current, err
	}
	if err == nil {
		err = a.confirmForeign(ctx, definitions.Ref{Kind: kindAsset, ID: name}, current.File, current.Writer, "overwritten")
	}
	if err != nil && !client.IsNotFound(err) {
		return current, err
	}
	return api.PutAsset(ctx, client.AssetWrite{Name: name, Over: current.SHA256}, blob)
}

func (a *app) listAssets(ctx context.Context, api *client.Client, _ []string) (err error) {
	var all struct {
		Assets []wire.OwnedAsset  `json:"assets"`
		Images []wire.CachedImage `json:"images"`
	}
	if all.Assets, err = api.Assets(ctx); err != nil {
		return err
	}
	if all.Images, err = api.Images(ctx); err != nil {
		return err
	}
	return a.show(all, func() {
		if a.printAssets(all.Assets); len(all.Images) > 0 {
			a.printf("\n")
			a.printImages(all.Images)
		}
	})
}

func (a *app) showAssets(ctx context.Context, api *client.Client, args []string) error {
	if len(args) == 1 {
		asset, err := api.Asset(ctx, args[0])
		if err != nil {
			return err
		}
		return a.show(asset, func() {
			a.fields("name", asset.Name, "bytes", strconv.FormatInt(asset.Size, 10), "sha256", asset.SHA256, "owner", ownerText(asset.File, asset.Writer))
		})
	}
	all, err := api.Assets(ctx)
	if err != nil {
		return err
	}
	return a.show(all, func() { a.printAssets(all) })
}

func (a *app) printAssets(all []wire.OwnedAsset) {
	rows := [][]string{{"NAME", "BYTES", "OWNER"}}
	for _, asset := range all {
		rows = append(rows, []string{asset.Name, strconv.FormatInt(asset.Size, 10), ownerText(asset.File, asset.Writer)})
	}
	a.table(rows)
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
		change.Action = wire.Unchanged
	} else if err != nil {
		return err
	}
	return a.show(change, func() { a.printDeleted(change) })
}
