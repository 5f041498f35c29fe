package wire

import (
	"fmt"
	"net/http"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// ProblemType is the media type of every error.
const ProblemType = "application/problem+json"

// TypeNoSuchObject is the Type of a 404 that is about the object and not about
// the route. A proxy or a wrong URL can give a 404 too, and that must never be
// taken to mean that something is gone.
const TypeNoSuchObject = "urn:pilotlight:no-such-object"

// TypeOutputPending is the Type of a 409 for an output that has yet to be made. The request may be repeated.
const TypeOutputPending = "urn:pilotlight:output-pending"

// Problem is an error in the format of RFC 9457.
type Problem struct {
	Type   string             `json:"type,omitempty"`
	Title  string             `json:"title"`
	Status int                `json:"status"`
	Detail string             `json:"detail"`
	Errors definitions.Faults `json:"errors,omitempty" doc:"Each fault, with its object and field."`
	// Victims come with TypeUnconfirmed.
	Victims []Victim `json:"victims,omitempty" doc:"All that the request would prune or take over. Send them back as confirmed."`
}

// Problemf returns a Problem with an HTTP status.
func Problemf(status int, format string, args ...any) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// With adds faults.
func (p *Problem) With(faults ...definitions.Fault) *Problem {
	p.Errors = append(p.Errors, faults...)
	return p
}

// Error returns the detail, and then a line for each fault.
func (p *Problem) Error() string {
	if len(p.Errors) == 0 {
		return p.Detail
	}
	return p.Detail + "\n" + p.Errors.Error()
}

// GetStatus gives huma the status to send.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType gives huma the media type to send.
func (p *Problem) ContentType(string) string { return ProblemType }
