package provider

import (
	"context"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// draft is what one resource's configuration asks for.
type draft struct {
	objects  []wire.Object
	bundles  []*assets.Contents
	computed map[string]attr.Value
	// digests are a bundle's, and plain. hasSource is true if some are of local files.
	digests   map[string]string
	hasSource bool
}

// write puts a draft, which has the given refs, in place of what the resource held. It is
// one transaction, so no machine ever sees a definition missing or half made.
func (s *session) write(ctx context.Context, d draft, refs []definitions.Ref, old holding, diags *diag.Diagnostics) (wire.Applied, error) {
	api, err := s.connect()
	if err != nil {
		return wire.Applied{}, err
	}
	request := &wire.Apply{}
	request.Add(d.objects...)
	if err := api.AddBundles(ctx, request, d.bundles...); err != nil {
		return wire.Applied{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped := slices.DeleteFunc(slices.Clone(old.refs), func(ref definitions.Ref) bool { return slices.Contains(refs, ref) })
	if request.Delete, err = s.stillHeld(ctx, api, old, dropped, diags); err != nil {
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

func (s *session) apply(ctx context.Context, api *client.Client, request *wire.Apply, h holding, diags *diag.Diagnostics) (wire.Applied, error) {
	if len(h.refs) > 0 && h.refs[0].Kind == definitions.KindGroup {
		return s.applyToGroup(ctx, api, request, h, diags)
	}
	return applyFor(ctx, api, request, h)
}

// applyFor sends a request in a resource's name, and confirms the takeovers that its plan covers.
func applyFor(ctx context.Context, api *client.Client, request *wire.Apply, h holding) (wire.Applied, error) {
	request.Writer, request.Instance = definitions.WriterTerraform, h.instance
	applied, err := api.Apply(ctx, request)
	victims := client.Unconfirmed(err)
	if victims == nil {
		return applied, err
	}
	for _, v := range victims {
		if !h.mayTake(v) {
			return applied, errForeign(v)
		}
	}
	request.Confirmed = victims
	return api.Apply(ctx, request)
}

// stillHeld returns those of a resource's definitions that are still its to delete. If its
// own object is not, neither are that object's templates.
func (s *session) stillHeld(ctx context.Context, api *client.Client, h holding, refs []definitions.Ref, diags *diag.Diagnostics) (held []definitions.Ref, _ error) {
	for _, ref := range refs {
		if s.written[ref] {
			continue
		}
		o, err := api.Get(ctx, ref)
		if err != nil && !client.IsNotFound(err) {
			return nil, err
		}
		owner := h.lostTo(o.About().Owner)
		if owner == "" {
			held = append(held, ref)
			continue
		}
		warnKept(ref, owner, diags)
		if ref == h.refs[0] {
			return nil, nil
		}
	}
	return held, nil
}

// delete removes what a resource holds. If first is given, it is called once the server
// has said that the delete would succeed.
func (s *session) delete(ctx context.Context, h holding, first func(*client.Client) error, diags *diag.Diagnostics) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.with(func(api *client.Client) error {
		refs, err := s.stillHeld(ctx, api, h, h.refs, diags)
		if len(refs) == 0 {
			return err
		}
		if first != nil {
			if _, err = api.Apply(ctx, &wire.Apply{Delete: refs, DryRun: true}); err == nil {
				err = first(api)
			}
		}
		if err == nil {
			_, err = s.apply(ctx, api, &wire.Apply{Delete: refs}, h, diags)
		}
		return err
	})
}

// followRename makes what uses a definition use its new name, in the same
// request. Terraform would update those only afterwards. If the new name is
// taken, two resources are trading names, and the server's refusal is the safe end.
func followRename(ctx context.Context, api *client.Client, request *wire.Apply, from, to definitions.Ref) error {
	if from.Kind == definitions.KindGroup {
		return nil
	}
	if _, err := api.Get(ctx, to); !client.IsNotFound(err) {
		return err
	}
	for _, kind := range []definitions.Kind{definitions.KindGroup, definitions.KindProfile, definitions.KindBootstrap} {
		objects, err := api.List(ctx, kind)
		if err != nil {
			return err
		}
		for _, o := range objects {
			uses := slices.DeleteFunc(references(o, from.Kind), func(id *string) bool { return *id != from.ID })
			if len(uses) == 0 || o.About().File != "" {
				continue
			}
			for _, id := range uses {
				*id = to.ID
			}
			request.Conditions = append(request.Conditions, wire.Condition{Ref: o.Ref(), IfMatch: o.About().ETag})
			request.Add(o)
		}
	}
	return nil
}

// references returns the fields in which an object names definitions of a kind.
func references(o wire.Object, to definitions.Kind) []*string {
	each := func(ids []string) (fields []*string) {
		for i := range ids {
			fields = append(fields, &ids[i])
		}
		return fields
	}
	var fields map[definitions.Kind][]*string
	switch o := o.(type) {
	case *wire.Group:
		fields = map[definitions.Kind][]*string{definitions.KindProfile: {&o.Profile}, definitions.KindBootstrap: {&o.Bootstrap}, definitions.KindBundle: each(o.Bundles)}
	case *wire.Profile:
		fields = map[definitions.Kind][]*string{definitions.KindBundle: each(o.Bundles)}
	case *wire.Bootstrap:
		fields = map[definitions.Kind][]*string{definitions.KindBootstrap: each(o.After)}
	}
	return fields[to]
}
