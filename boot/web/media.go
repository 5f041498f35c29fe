package web

import (
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/boot/media"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// mediaRoute has no query and ends in .iso, as some BMCs take no other URL.
const mediaRoute = "/media/:token/boot.iso"

// MediaPath returns where a BMC can fetch its machine's image, for as long as that does not change.
func MediaPath(mac groups.MAC, image media.Image) string {
	return strings.Replace(mediaRoute, ":token", strings.ReplaceAll(string(mac), ":", "")+"-"+image.ID(), 1)
}

func (s *server) media(c echo.Context) error {
	address, id, _ := strings.Cut(c.Param("token"), "-")
	mac, err := groups.ParseMAC(address)
	if err != nil || s.Media == nil || s.Store.Snapshot().BMCOf(mac) == nil {
		return echo.ErrNotFound
	}
	// A BMC reads by ranges over time, and must not be given parts of two images.
	image, err := s.Media(mac)
	if err != nil || image.ID() != id {
		return failf(http.StatusNotFound, "this is no longer the image of %s; power-cycle it again", mac)
	}
	content := image.Open()
	return s.download(c, content.Size(), func() error {
		c.Response().Header().Set("Content-Type", echo.MIMEOctetStream)
		c.Response().Header().Set("ETag", `"`+id+`"`)
		serveContent(c, "", time.Time{}, content)
		return nil
	})
}
