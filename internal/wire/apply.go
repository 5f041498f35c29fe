package wire

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// Apply is any number of writes that take effect together or not at all.
type Apply struct {
	// Objects are written. In JSON they are in a list for each kind: see ApplyShape.
	Objects []definitions.Object `json:"-"`

	Delete     []definitions.Ref `json:"delete,omitempty"`
	Conditions []Condition       `json:"conditions,omitempty"`
	Prune      bool              `json:"prune,omitempty" doc:"Also delete every definition that this writer owns and this request lacks. Those must be confirmed."`
	DryRun     bool              `json:"dry_run,omitempty" doc:"Check the request and list its changes, but make none."`

	Writer    definitions.Writer `json:"writer,omitempty" enum:"api,apply,terraform" doc:"Who sends it; by default api. Apply and terraform take over all that they write without an if_match."`
	Instance  string             `json:"instance,omitempty" maxLength:"64" doc:"Which of the writer's resources sends it."`
	Confirmed []Victim           `json:"confirmed,omitempty" doc:"The victims, as a dry run or a refusal listed them. If the victims have changed since, nothing is written."`
}

// Condition is an If-Match and an If-None-Match for one object.
type Condition struct {
	definitions.Ref
	IfMatch     string `json:"if_match,omitempty"`
	IfNoneMatch string `json:"if_none_match,omitempty"`
}

// applyOptions is an Apply without its methods.
type applyOptions Apply

// listName returns the name of the list that has a kind's objects in an Apply.
func listName(kind definitions.Kind) string {
	if kind.IsTemplate() {
		return "templates"
	}
	return kind.Folder()
}

// ApplyShape returns the struct type of an Apply in JSON. It is built from the table of kinds, so that
// each kind has a typed list, as in Groups []*definitions.Group. The last field embeds the options.
var ApplyShape = sync.OnceValue(func() reflect.Type {
	var fields []reflect.StructField
	for _, kind := range definitions.Kinds() {
		name := listName(kind)
		fields = append(fields, reflect.StructField{
			Name: strings.ToUpper(name), Tag: reflect.StructTag(`json:"` + name + `,omitempty"`),
			Type: reflect.SliceOf(reflect.TypeOf(kind.New())),
		})
	}
	fields = slices.CompactFunc(fields, func(a, b reflect.StructField) bool { return a.Name == b.Name })
	options := reflect.StructField{Name: "Options", Anonymous: true, Type: reflect.TypeFor[applyOptions]()}
	return reflect.StructOf(append(fields, options))
})

// MarshalJSON sorts the objects into their lists.
func (a Apply) MarshalJSON() ([]byte, error) {
	shape := reflect.New(ApplyShape()).Elem()
	shape.FieldByName("Options").Set(reflect.ValueOf(applyOptions(a)))
	for _, o := range a.Objects {
		list := shape.FieldByName(strings.ToUpper(listName(o.Ref().Kind)))
		list.Set(reflect.Append(list, reflect.ValueOf(o)))
	}
	return json.Marshal(shape.Interface())
}

// UnmarshalJSON collects the objects from their lists, and skips a null.
func (a *Apply) UnmarshalJSON(data []byte) error {
	shape := reflect.New(ApplyShape()).Elem()
	if err := json.Unmarshal(data, shape.Addr().Interface()); err != nil {
		return err
	}
	*a = Apply(shape.FieldByName("Options").Interface().(applyOptions))
	for i := range shape.NumField() - 1 {
		for _, o := range shape.Field(i).Seq2() {
			if !o.IsNil() {
				a.Objects = append(a.Objects, o.Interface().(definitions.Object))
			}
		}
	}
	return nil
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
	Object definitions.Object `json:"-"`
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
