package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// downloadWithin is how long a request waits for the cache. A node gives up after 40 silent seconds.
const downloadWithin = 30 * time.Second

// wantImages starts the downloads of a plan's images, and says why the machine cannot boot yet.
// The machine is held at its script, which it retries: a loader that waits for a kernel gives up.
func (s *server) wantImages(plan *lifecycle.Plan) (err error) {
	for _, image := range plan.Manifest.Images() {
		s.Images.Want(image)
	}
	for _, name := range slices.Sorted(maps.Keys(plan.Profile.Images)) {
		status := s.Images.Want(plan.Profile.Images[name])
		if status.State == assets.ImageFailed {
			err = fmt.Errorf("image %q of profile %q: %s", name, plan.Profile.ID, status.Problem)
		} else if status.State != assets.ImageReady && err == nil {
			err = fmt.Errorf("it is held while the images of profile %q are downloaded, "+
				"and then boots by itself; to watch, run pilotlight assets pull", plan.Profile.ID)
		}
	}
	return err
}

// openImage opens only what a profile names. The cache also has bundles' files.
func (s *server) openImage(ctx context.Context, digest string) (*os.File, error) {
	var image assets.Image
	var found bool
	s.Store.Read(func(v store.View) { image, found = v.Snapshot.Image(digest) })
	if !found {
		return nil, failf(http.StatusNotFound, "no profile has an image with that digest")
	}
	ctx, cancel := context.WithTimeout(ctx, downloadWithin)
	defer cancel()
	return s.Images.Open(ctx, image)
}

func (s *server) image(c echo.Context) error {
	f, err := s.openImage(c.Request().Context(), c.Param("digest"))
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		c.Response().Header().Set("Content-Type", echo.MIMEOctetStream)
		err = s.serveImage(c, "", info, f)
	}
	return err
}

func (s *server) serveAndClose(c echo.Context, f io.ReadSeekCloser) error {
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	return s.download(c, size, func() error {
		c.Response().Header().Set("Content-Type", echo.MIMEOctetStream)
		serveContent(c, "", time.Time{}, f)
		return nil
	})
}

// bundleImage serves a node one of its files that has a URL.
func (s *server) bundleImage(c echo.Context, mac groups.MAC, key string, image assets.Image) error {
	ctx, cancel := context.WithTimeout(c.Request().Context(), downloadWithin)
	defer cancel()
	f, err := s.Images.Open(ctx, image)
	if err == nil {
		if err = s.checkDownload(mac, key, image, f); err != nil {
			_ = f.Close()
		}
	}
	sighting := lifecycle.Sighting{MAC: mac, Step: lifecycle.StepDownload}
	if err != nil && !errors.Is(err, context.Canceled) {
		sighting.Problem = err.Error()
	}
	s.Store.See(sighting)
	if err != nil {
		return err
	}
	return s.serveAndClose(c, f)
}

// checkDownload uses the machine's revision as it is now, after the wait for the download.
func (s *server) checkDownload(mac groups.MAC, key string, image assets.Image, f *os.File) error {
	manifest, _, err := s.fetchable(mac, key, image.Digest())
	if err != nil {
		return err
	}
	return manifest.CheckDownload(image, f)
}
