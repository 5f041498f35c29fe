package catalog

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Matchbox's clients write one object at a time, name what does not exist yet, and replace an object
// by deleting it first. Such writes are accepted, and the machines concerned are held meanwhile. An
// object that is invalid on its own is still refused.

var matchboxOwner = definitions.Owner{Writer: definitions.WriterMatchbox}

// PutViaMatchbox writes an object for Matchbox's API. The fields which that API lacks keep their values.
func (c *Catalog) PutViaMatchbox(ctx context.Context, actor string, sent definitions.Object) error {
	return c.edit(ctx, func(before *edition) error {
		kept := ownFields(before.snapshot.Get(sent.Ref()))
		for i, field := range ownFields(sent)[:len(kept)] {
			reflect.ValueOf(field.value).Elem().Set(reflect.ValueOf(kept[i].value).Elem())
		}
		return c.applyViaMatchbox(ctx, before, actor, sent.Ref(), &wire.Apply{Objects: []definitions.Object{sent}})
	})
}

// DeleteViaMatchbox deletes an object for Matchbox's API, if it is there.
func (c *Catalog) DeleteViaMatchbox(ctx context.Context, actor string, ref definitions.Ref) error {
	return c.edit(ctx, func(before *edition) error {
		var set []string
		for _, field := range ownFields(before.snapshot.Get(ref)) {
			if !isEmpty(reflect.ValueOf(field.value).Elem()) {
				set = append(set, field.name)
			}
		}
		if set != nil && before.owned.Get(ref) != nil {
			return definitions.Conflict.Refusef("%s has %s, which Matchbox's API could not put back if this is a replacement; "+
				"manage it with Pilotlight's provider, or first run: pilotlight delete %s %q",
				ref, strings.Join(set, " and "), ref.Kind, ref.ID)
		}
		return c.applyViaMatchbox(ctx, before, actor, ref, &wire.Apply{Delete: []definitions.Ref{ref}})
	})
}

func isEmpty(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

type field struct {
	name  string
	value any // a pointer
}

// ownFields returns the fields of an object that Pilotlight has and Matchbox does not.
func ownFields(o definitions.Object) []field {
	switch o := o.(type) {
	case *definitions.Group:
		return []field{
			{"bundles", &o.Bundles}, {"bootstrap", &o.Bootstrap}, {"release", &o.Release}, {"aliases", &o.Aliases},
			{"disk", &o.Disk}, {"literal", &o.Literal}, {"bmc", &o.BMC}, {"address", &o.Address}, {"tpm", &o.TPM},
		}
	case *definitions.Profile:
		return []field{
			{"bundles", &o.Bundles}, {"installer", &o.Installer}, {"disk_boot", &o.DiskBoot}, {"ipxe_id", &o.IPXEID},
			{"images", &o.Images}, {"secure_boot", &o.SecureBoot}, {"ignition_unchecked", &o.IgnitionUnchecked},
			{"install", &o.Install}, {"metadata", &o.Metadata},
		}
	}
	return nil
}

func (c *Catalog) applyViaMatchbox(
	ctx context.Context, before *edition, actor string, ref definitions.Ref, request *wire.Apply,
) error {
	if file, taken := before.dir.File(ref); taken {
		return definitions.Conflict.Refusef("%s is the file %s, which only an edit may change; "+
			"to hand over all that Matchbox wrote there, run on the server: pilotlight adopt "+
			"(or for this one: pilotlight adopt %s %q)", ref, file, ref.Kind, ref.ID)
	}
	_, err := c.apply(ctx, before, actor, matchboxOwner, request)
	return err
}

// markViaMatchbox marks the documents that are written. It returns the vacancies of profiles and
// templates, with those that the deletes leave.
func (w writes) markViaMatchbox(before *edition, made []wire.Change) []*definitions.Vacancy {
	vacancies := slices.Clone(before.vacancies)
	for _, change := range made {
		if d := w[change.Ref]; d != nil {
			d.ViaMatchbox = true
		} else if change.Kind != definitions.KindGroup {
			vacancies = append(vacancies, &definitions.Vacancy{Ref: change.Ref})
		}
	}
	return vacancies
}

// permanentFaults returns the faults in what Matchbox's API writes that no later write could fix.
func (c *checker) permanentFaults(next *edition, w writes) (faults definitions.Faults) {
	for _, id := range next.snapshot.IDs(definitions.KindProfile) {
		p := next.snapshot.Profiles[id]
		parts := append(definitions.TemplatesOf(p), definitions.KindProfile.Ref(id))
		if slices.ContainsFunc(parts, func(ref definitions.Ref) bool { return w[ref] != nil }) {
			faults = append(faults, c.try(next.snapshot, trial{profile: p}).faults...)
		}
	}
	return slices.DeleteFunc(faults, func(f definitions.Fault) bool { return w[f.Ref] == nil })
}

// newlyTolerated returns, as errors, the tolerated faults that a write through our own API would add.
func newlyTolerated(before, next *edition) (faults definitions.Faults) {
	place := func(f definitions.Fault) definitions.Fault {
		return definitions.Fault{Ref: f.Ref, Field: f.Field, Line: f.Line}
	}
	known := map[definitions.Fault]bool{}
	for _, f := range before.warnings {
		known[place(f)] = known[place(f)] || f.Tolerated
	}
	for _, f := range next.warnings {
		if f.Tolerated && !known[place(f)] {
			f.Warning = false
			faults = append(faults, f)
		}
	}
	return faults
}

// stillNamed drops the vacancies of the profiles and templates that nothing names.
func stillNamed(vacancies []*definitions.Vacancy, faults definitions.Faults) []*definitions.Vacancy {
	missing := map[definitions.Ref]bool{}
	for _, f := range faults {
		missing[f.Missing] = true
	}
	return slices.DeleteFunc(slices.Clone(vacancies), func(v *definitions.Vacancy) bool { return !missing[v.Ref] })
}
