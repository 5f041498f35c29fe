package provider

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// draft is what one resource's configuration asks for.
type draft struct {
	objects  []definitions.Object
	bundles  []*assets.Contents
	computed map[string]attr.Value
	// digests has a bundle's plain digests. hasSource is true if some are of local files.
	digests   map[string]string
	hasSource bool
}

// write replaces what the resource owned with a draft, whose objects are refs. It is
// one transaction, so no machine ever sees a missing or half-written definition.
func (s *session) write(
	ctx context.Context, api *client.Client, d draft, refs []definitions.Ref, old ownership, diags *diag.Diagnostics,
) (_ wire.Applied, err error) {
	request := &wire.Apply{Objects: slices.Clone(d.objects)}
	if err := api.AddBundles(ctx, request, d.bundles...); err != nil {
		return wire.Applied{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.Delete, err = s.stillOwned(ctx, api, old, refs, diags); err != nil {
		return wire.Applied{}, err
	}
	if len(old.refs) > 0 && slices.Contains(request.Delete, old.refs[0]) {
		if err := followRename(ctx, api, request, old.refs[0], refs[0]); err != nil {
			return wire.Applied{}, err
		}
	}
	applied, err := s.apply(ctx, api, request, old, diags)
	for _, ref := range refs {
		s.written[ref] = s.written[ref] || err == nil
	}
	return applied, err
}

// applyFor sends a request as the resource, and confirms the takeovers that its plan covers.
func applyFor(ctx context.Context, api *client.Client, request *wire.Apply, own ownership) (wire.Applied, error) {
	request.Writer, request.Instance = definitions.WriterTerraform, own.instance
	applied, err := api.Apply(ctx, request)
	victims := client.Unconfirmed(err)
	if victims == nil {
		return applied, err
	}
	for _, v := range victims {
		if !own.mayTake(v) {
			return applied, errForeign(v)
		}
	}
	request.Confirmed = victims
	return api.Apply(ctx, request)
}

// stillOwned returns the definitions that a resource may still delete, except those in keep. If
// it has lost its own object, it may not delete that object's templates either.
func (s *session) stillOwned(
	ctx context.Context, api *client.Client, own ownership, keep []definitions.Ref, diags *diag.Diagnostics,
) (owned []definitions.Ref, _ error) {
	for _, ref := range own.refs {
		if s.written[ref] || slices.Contains(keep, ref) {
			continue
		}
		o, err := api.Get(ctx, ref)
		if err != nil && !client.IsNotFound(err) {
			return nil, err
		}
		owner := own.lostTo(o.About().Owner)
		if owner == "" {
			owned = append(owned, ref)
			continue
		}
		warnKept(ref, owner, diags)
		if ref == own.refs[0] {
			return nil, nil
		}
	}
	return owned, nil
}

// delete removes what a resource owns. If first is not nil, it is called once a dry run
// has shown that the delete would succeed.
func (s *session) delete(ctx context.Context, own ownership, first apiCall, diags *diag.Diagnostics) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.with(func(api *client.Client) error {
		refs, err := s.stillOwned(ctx, api, own, nil, diags)
		if len(refs) == 0 {
			return err
		}
		if first != nil {
			if _, err = api.Apply(ctx, &wire.Apply{Delete: refs, DryRun: true}); err == nil {
				err = first(api)
			}
		}
		if err == nil {
			_, err = s.apply(ctx, api, &wire.Apply{Delete: refs}, own, diags)
		}
		return err
	})
	if err == nil {
		return
	}
	detail := err.Error()
	if p, ok := errors.AsType[*wire.Problem](err); ok && p.Status == http.StatusConflict && len(p.Errors) > 0 {
		detail += "\n\nTerraform destroys a resource before it updates those that used it. To take one out of use and " +
			"remove it, do that in two applies, or give it lifecycle { create_before_destroy = true } beforehand."
	}
	diags.AddError("Cannot delete "+own.refs[0].String(), detail)
}

// followRename updates every reference to a renamed definition in the same request, because
// Terraform would update them only afterwards. If the new name is taken, two resources
// are swapping names, and it is safest to let the server refuse the request.
func followRename(ctx context.Context, api *client.Client, request *wire.Apply, from, to definitions.Ref) error {
	if from.Kind == definitions.KindGroup {
		return nil
	}
	if _, err := api.Get(ctx, to); !client.IsNotFound(err) {
		return err
	}
	kinds := []definitions.Kind{definitions.KindGroup, definitions.KindProfile}
	if from.Kind == definitions.KindBootstrap {
		kinds = append(kinds, definitions.KindBootstrap, definitions.KindBundle)
	}
	for _, kind := range kinds {
		objects, err := api.List(ctx, kind)
		if err != nil {
			return err
		}
		for _, o := range objects {
			if o.About().File != "" || !repoint(o, from, to) {
				continue
			}
			request.Conditions = append(request.Conditions, wire.Condition{Ref: o.Ref(), IfMatch: o.About().ETag})
			request.Objects = append(request.Objects, o)
		}
	}
	return nil
}

// repoint changes an object's references to a renamed definition, and reports whether it had any.
func repoint(o definitions.Object, from, to definitions.Ref) (changed bool) {
	for _, id := range references(o, from.Kind) {
		if *id == from.ID {
			*id, changed = to.ID, true
		}
	}
	if b, ok := o.(*definitions.Bundle); ok {
		for i, f := range b.Files {
			if f.Output != "" && f.Output.Bootstrap() == from.ID {
				b.Files[i].Output, changed = assets.OutputRef(to.ID+"/"+f.Output.Name()), true
			}
		}
	}
	return changed
}

// references returns the fields in which an object names definitions of a kind.
func references(o definitions.Object, to definitions.Kind) []*string {
	each := func(ids []string) (fields []*string) {
		for i := range ids {
			fields = append(fields, &ids[i])
		}
		return fields
	}
	var fields map[definitions.Kind][]*string
	switch o := o.(type) {
	case *definitions.Group:
		fields = map[definitions.Kind][]*string{definitions.KindProfile: {&o.Profile}, definitions.KindBMC: {&o.BMC},
			definitions.KindBootstrap: {&o.Bootstrap}, definitions.KindBundle: each(o.Bundles)}
	case *definitions.Profile:
		fields = map[definitions.Kind][]*string{definitions.KindBundle: each(o.Bundles)}
	case *definitions.Bootstrap:
		fields = map[definitions.Kind][]*string{definitions.KindBootstrap: each(o.After)}
	}
	return fields[to]
}
