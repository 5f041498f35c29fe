package definitions

// Writer is a kind of client that writes definitions and assets.
type Writer string

// The writers.
const (
	// WriterUnknown is the writer of what an early version stored. Nobody owns that, so nobody may prune it.
	WriterUnknown   Writer = ""
	WriterAPI       Writer = "api"
	WriterApply     Writer = "apply"
	WriterTerraform Writer = "terraform"
	WriterMatchbox  Writer = "matchbox"
)

// Phrase completes the sentence "It belongs to ...".
func (w Writer) Phrase() string {
	switch w {
	case WriterUnknown:
		return "a writer that is not on record"
	case WriterAPI:
		return "a plain API call"
	case WriterApply:
		return "pilotlight apply"
	case WriterTerraform:
		return "Terraform"
	case WriterMatchbox:
		return "Matchbox's API"
	}
	return string(w)
}

// Owner says who manages a definition or an asset that came through an API.
type Owner struct {
	Writer Writer `json:"writer,omitempty" readOnly:"true" doc:"Which kind of client owns it: apply, terraform, matchbox or api. It is absent if none is on record."`
	// Instance tells a replaced Terraform resource from its successor of the same name.
	Instance string `json:"instance,omitempty" readOnly:"true" doc:"Which of that writer's resources owns it, if the writer said."`
}
