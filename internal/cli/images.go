package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/releases"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) pull() *cobra.Command {
	var q releases.Query
	c := a.remote("pull [SYSTEM] [CHANNEL]", "Fill the server's image cache", func(ctx context.Context, api *client.Client, args []string) error {
		if len(args) > 0 {
			q.System, q.Channel = args[0], strings.Join(args[1:], "")
			return a.pullRelease(ctx, api, q)
		}
		images, err := api.Pull(ctx, nil, a.progressBars())
		if err != nil {
			return err
		}
		return a.show(images, func() { a.printf("the cache has all that the definitions name: %s\n", count(len(images), "image")) })
	})
	c.Long = "Have the server download every image that a profile or a bundle names, and check those that it has.\n" +
		"With flatcar or fedora-coreos and a channel, download that channel's current release, and print a profile that pins it."
	c.Flags().StringVar(&q.Arch, "arch", "amd64", "the release's `architecture`: amd64 or arm64")
	c.Flags().StringVar(&q.Mirror, "mirror", "", "the `URL` of a copy of the system's download site")
	return c
}

func (a *app) pullRelease(ctx context.Context, api *client.Client, q releases.Query) error {
	if err := q.Check(); err != nil {
		return usage{err}
	}
	profile, err := releases.Resolve(ctx, q)
	if err != nil {
		return err
	}
	if _, err := api.Pull(ctx, slices.Collect(maps.Values(profile.Images)), a.progressBars()); err != nil {
		return err
	}
	text, err := wire.YAML(&wire.Profile{Profile: *profile})
	if err != nil {
		return err
	}
	return a.show(profile, func() { a.printf("%s# ignition_id: name your config here\n", text) })
}

// progressBars draws a bar for each image on a terminal. Elsewhere it prints a line
// for each quarter.
func (a *app) progressBars() func([]wire.CachedImage) {
	const width = 20
	f, isFile := a.Stderr.(*os.File)
	redraw, drawn, told := isFile && term.IsTerminal(int(f.Fd())), 0, map[string]string{}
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
			if step := fmt.Sprint(image.State, filled/5); redraw || told[image.Digest] != step {
				told[image.Digest] = step
				name := path.Base(image.URL)
				a.notef("%-32s [%-*s] %9s %s", name[max(0, len(name)-32):], width, strings.Repeat("#", filled), bytesText(image.Bytes), image.State)
			}
		}
	}
}

func bytesText(n int64) string {
	size := float64(n)
	for _, unit := range []string{"KiB", "MiB", "GiB"} {
		if size /= 1024; n >= 1024 && (size < 1000 || unit == "GiB") {
			return fmt.Sprintf("%.1f %s", size, unit)
		}
	}
	return fmt.Sprintf("%d B", n)
}

func (a *app) printImages(images []wire.CachedImage) {
	rows := [][]string{{"IMAGE", "STATE", "SIZE", "DIGEST", "USED BY"}}
	for _, image := range images {
		var users []string
		for _, ref := range image.UsedBy {
			users = append(users, ref.String())
		}
		rows = append(rows, []string{image.URL, string(image.State), bytesText(image.Bytes), fmt.Sprintf("%.12s", image.Digest), cmp.Or(strings.Join(users, ", "), "nothing")})
	}
	a.table(rows)
	for _, image := range images {
		if image.State == assets.ImageFailed {
			a.printf("problem: %s\n", image.Problem)
		}
	}
}

func (a *app) prune() *cobra.Command {
	var dryRun bool
	c := a.remote("prune", "Remove the cached images that no profile or bundle names", func(ctx context.Context, api *client.Client, _ []string) error {
		images, err := api.Prune(ctx, dryRun)
		if err != nil {
			return err
		}
		return a.show(images, func() {
			var freed int64
			for _, image := range images {
				freed += image.Bytes
				a.printf("%s\n", cmp.Or(image.URL, image.Digest))
			}
			a.printf("%s %s, %s\n", cmp.Or(when(dryRun, "would remove"), "removed"), count(len(images), "image"), bytesText(freed))
		})
	})
	c.Flags().BoolVar(&dryRun, "dry-run", false, "list them, but remove none")
	return c
}
