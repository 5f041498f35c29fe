package doctor

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// readDefinitions asks the state folder's server if that is running, as it also has what the API wrote.
func (e *exam) readDefinitions(ctx context.Context) {
	faults := e.askServer(ctx)
	if e.api == nil {
		faults = e.readDirectory(ctx)
	}
	for _, fault := range faults {
		e.note(Fault, "definitions", "%s", fault)
	}
	switch {
	case len(faults) > 0:
	case len(e.profiles) == 0:
		e.note(Warning, "definitions", "there is no profile, so nothing will boot; "+
			"check --data-path, or write some through the API")
	default:
		e.note(OK, "definitions", "they can be served")
	}
}

func (e *exam) askServer(ctx context.Context) definitions.Faults {
	if _, err := os.Stat(filepath.Join(e.StatePath, statedir.URLFile)); err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	api, err := client.New(client.Config{StatePath: e.StatePath})
	if err != nil {
		return nil
	}
	status, err := api.Status(ctx)
	if err != nil {
		return nil
	}
	e.note(OK, "server", "it is running, so its definitions are the ones checked")
	e.api, e.replicas, e.Descriptors = api, status.Replicas, status.Descriptors
	for _, warning := range status.Warnings {
		if warning.Kind == definitions.KindSubnet {
			e.note(Warning, "subnets", "%s: %s", warning.Ref, strings.TrimSpace(warning.Field+" "+warning.Message))
		}
	}
	for _, kind := range []definitions.Kind{definitions.KindBMC, definitions.KindSubnet} {
		objects, _ := api.List(ctx, kind) // the next list would fail too, and says why
		for _, o := range objects {
			e.keep(o)
		}
	}
	e.machines, _ = api.Machines(ctx, client.MachineFilter{}) // what follows would fail too, and says why
	objects, err := api.List(ctx, definitions.KindProfile)
	e.profiles = map[string]*profiles.Profile{}
	for _, object := range objects {
		e.profiles[object.Ref().ID] = &object.(*definitions.Profile).Profile
	}
	var images []wire.CachedImage
	if err == nil {
		images, err = api.Images(ctx)
	}
	if err != nil {
		e.note(Fault, "server", "%v", err)
	}
	for _, image := range images {
		if image.UsedBy != nil {
			e.images = append(e.images, image.ImageStatus)
		}
	}
	return status.Errors
}

func (e *exam) readDirectory(ctx context.Context) definitions.Faults {
	if _, err := os.Stat(e.DataPath); err != nil {
		return nil
	}
	dir := datadir.Dir{Path: e.DataPath, AgeIdentity: e.AgeIdentity}
	snapshot, faults := catalog.Check(ctx, dir, "", ignition.NewRenderer())
	e.profiles, e.declared = snapshot.Profiles, len(snapshot.Index.Declared())
	e.snapshot = snapshot
	for _, kind := range []definitions.Kind{definitions.KindBMC, definitions.KindSubnet} {
		for _, id := range snapshot.IDs(kind) {
			e.keep(snapshot.Get(kind.Ref(id)))
		}
	}
	cache, named := assets.NewCache(e.ImagesPath()), catalog.NamedImages(snapshot)
	defer cache.Close()
	for _, digest := range slices.Sorted(maps.Keys(named)) {
		e.images = append(e.images, cache.Status(named[digest].Image))
	}
	return slices.DeleteFunc(faults, func(f definitions.Fault) bool { return f.Warning })
}

func (e *exam) keep(o definitions.Object) {
	switch o := o.(type) {
	case *definitions.BMC:
		e.bmcs = append(e.bmcs, &o.BMC)
	case *definitions.Subnet:
		e.subnets = append(e.subnets, o.Network())
	}
}
