package api

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

const imageType = "application/octet-stream"

func (s *server) addMedia() {
	image := streams(imageType, "binary", "An image that boots as a CD or from USB. It has no secret.")
	route(s, "GET /media", "media", "Download boot media for any machine that has DHCP",
		func(context.Context, *struct{}) (*huma.StreamResponse, error) { return s.media("", "") }, image)
	route(s, "GET /machines/{machine}/media", "machine-media", "Download boot media with a machine's static address",
		func(_ context.Context, in *Named) (_ *huma.StreamResponse, err error) {
			var mac groups.MAC
			var firmware string
			s.Store.Read(func(v store.View) {
				mac, err = resolveKnown(v, in.Machine)
				firmware = v.FirmwareOf(mac)
			})
			if err != nil {
				return nil, err
			}
			return s.media(mac, firmware)
		}, image)
}

func (s *server) media(mac groups.MAC, firmware string) (*huma.StreamResponse, error) {
	image, err := s.Media(mac)
	if err == nil && image.Lacks[firmware] != "" {
		err = fmt.Errorf("it would not boot under %s, as %s", firmware, image.Lacks[firmware])
	}
	if err != nil {
		return nil, wire.Problemf(http.StatusConflict, "no image was made: %v", err)
	}
	return &huma.StreamResponse{Body: func(h huma.Context) {
		content := image.Open()
		h.SetHeader("Content-Type", imageType)
		h.SetHeader("Content-Length", fmt.Sprint(content.Size()))
		for _, other := range []string{"bios", "uefi"} {
			if why := image.Lacks[other]; why != "" && firmware == "" {
				h.AppendHeader(wire.MediaHeader, fmt.Sprintf("it does not boot under %s, as %s", other, why))
			}
		}
		_, _ = io.Copy(h.BodyWriter(), content) // the length shows the client a cut
	}}, nil
}
