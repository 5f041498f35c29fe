package provider

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// draft is what one resource's configuration asks for.
type draft struct {
	objects  []wire.Object
	bundles  []*assets.Contents
	computed map[string]attr.Value
}

// write puts a draft, which has the given refs, in place of the old ones. It is
// one transaction, so no machine ever sees a definition missing or half made.
func (s *session) write(ctx context.Context, d draft, refs, old []store.Ref) (wire.Applied, error) {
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
	request.Delete = slices.DeleteFunc(s.unwritten(old), func(ref store.Ref) bool { return slices.Contains(refs, ref) })
	if len(old) > 0 && slices.Contains(request.Delete, old[0]) {
		if err := followRename(ctx, api, request, old[0], refs[0]); err != nil {
			return wire.Applied{}, err
		}
	}
	applied, err := api.Apply(ctx, request)
	for _, ref := range refs {
		s.written[ref] = s.written[ref] || err == nil
	}
	return applied, err
}

func (s *session) unwritten(refs []store.Ref) []store.Ref {
	return slices.DeleteFunc(slices.Clone(refs), func(ref store.Ref) bool { return s.written[ref] })
}

// delete removes definitions. If first is given, it is called once the server
// has said that the delete would succeed.
func (s *session) delete(ctx context.Context, refs []store.Ref, first func(*client.Client) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refs = s.unwritten(refs); len(refs) == 0 {
		return nil
	}
	return s.with(func(api *client.Client) (err error) {
		if first != nil {
			if _, err = api.Apply(ctx, &wire.Apply{Delete: refs, DryRun: true}); err == nil {
				err = first(api)
			}
		}
		if err == nil {
			_, err = api.Apply(ctx, &wire.Apply{Delete: refs})
		}
		return err
	})
}

// followRename makes what uses a definition use its new name, in the same
// request. Terraform would update those only afterwards. If the new name is
// taken, two resources are trading names, and the server's refusal is the safe end.
func followRename(ctx context.Context, api *client.Client, request *wire.Apply, from, to store.Ref) error {
	if from.Kind == store.KindGroup {
		return nil
	}
	if _, err := api.Get(ctx, to); !client.IsNotFound(err) {
		return err
	}
	for _, kind := range []store.Kind{store.KindGroup, store.KindProfile, store.KindBootstrap} {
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
func references(o wire.Object, to store.Kind) []*string {
	each := func(ids []string) (fields []*string) {
		for i := range ids {
			fields = append(fields, &ids[i])
		}
		return fields
	}
	var fields map[store.Kind][]*string
	switch o := o.(type) {
	case *wire.Group:
		fields = map[store.Kind][]*string{store.KindProfile: {&o.Profile}, store.KindBootstrap: {&o.Bootstrap}, store.KindBundle: each(o.Bundles)}
	case *wire.Profile:
		fields = map[store.Kind][]*string{store.KindBundle: each(o.Bundles)}
	case *wire.Bootstrap:
		fields = map[store.Kind][]*string{store.KindBootstrap: each(o.After)}
	}
	return fields[to]
}
