package wire

import "github.com/pilotlight-boot/pilotlight/internal/definitions"

// Apply is any number of writes that take effect together or not at all.
type Apply struct {
	Groups     []*Group     `json:"groups,omitempty"`
	Profiles   []*Profile   `json:"profiles,omitempty"`
	Bundles    []*Bundle    `json:"bundles,omitempty"`
	Bootstraps []*Bootstrap `json:"bootstraps,omitempty"`
	Templates  []*Template  `json:"templates,omitempty"`

	Delete     []definitions.Ref `json:"delete,omitempty"`
	Conditions []Condition       `json:"conditions,omitempty"`
	Prune      bool              `json:"prune,omitempty" doc:"Also delete every definition that this writer owns and this request lacks. Those must be confirmed."`
	DryRun     bool              `json:"dry_run,omitempty" doc:"Check the request and list its changes, but make none."`

	Writer    definitions.Writer `json:"writer,omitempty" enum:"api,apply,terraform" doc:"Who sends it; by default api. Apply and terraform take over all that they write without an if_match."`
	Instance  string             `json:"instance,omitempty" maxLength:"64" doc:"Which of the writer's resources sends it."`
	Confirmed []Victim           `json:"confirmed,omitempty" doc:"The victims, as a dry run or a refusal listed them. If they are others by now, nothing is written."`
}

// Condition is an If-Match and an If-None-Match for one object.
type Condition struct {
	definitions.Ref
	IfMatch     string `json:"if_match,omitempty"`
	IfNoneMatch string `json:"if_none_match,omitempty"`
}

// Add makes the request write the objects.
func (a *Apply) Add(objects ...Object) {
	for _, object := range objects {
		switch o := object.(type) {
		case *Group:
			a.Groups = append(a.Groups, o)
		case *Profile:
			a.Profiles = append(a.Profiles, o)
		case *Bundle:
			a.Bundles = append(a.Bundles, o)
		case *Bootstrap:
			a.Bootstraps = append(a.Bootstraps, o)
		case *Template:
			a.Templates = append(a.Templates, o)
		}
	}
}

// Objects returns all that the request writes.
func (a *Apply) Objects() []Object {
	return collect(collect(collect(collect(collect(nil, a.Templates), a.Bundles), a.Profiles), a.Bootstraps), a.Groups)
}

func collect[T any, P interface {
	*T
	Object
}](all []Object, some []P) []Object {
	for _, object := range some {
		if object != nil {
			all = append(all, object)
		}
	}
	return all
}

// Action is what a write did to an object.
type Action string

// The actions.
const (
	Created   Action = "created"
	Updated   Action = "updated"
	Deleted   Action = "deleted"
	Unchanged Action = "unchanged"
)

// Change is what became of one object.
type Change struct {
	definitions.Ref
	Action Action `json:"action" enum:"created,updated,deleted,unchanged"`
	ETag   string `json:"etag,omitempty"`
	Diff   string `json:"diff,omitempty" doc:"A unified diff of the object as YAML."`
	// Object is what is there now. It stays on the server's side.
	Object Object `json:"-"`
}

// Applied is the outcome of an Apply.
type Applied struct {
	Changes  []Change           `json:"changes"`
	Victims  []Victim           `json:"victims,omitempty" doc:"What is pruned, or taken from another writer."`
	Warnings definitions.Faults `json:"warnings,omitempty"`
}

// Adopt asks that files of the data directory be handed over to the API.
type Adopt struct {
	Objects []definitions.Ref `json:"objects,omitempty" doc:"By default, all that Matchbox's API wrote there. A profile brings the templates that Matchbox's provider wrote with it."`
	DryRun  bool              `json:"dry_run,omitempty" doc:"List the files, but adopt none."`
}

// Adopted is one object that was handed over.
type Adopted struct {
	definitions.Ref
	File string `json:"file"`
}
