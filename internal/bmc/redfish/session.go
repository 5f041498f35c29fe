// Package redfish drives a BMC by Redfish. gofish carries the requests and the logins. The resources are read
// here, because the ways round each vendor's quirks need the ETags and the links that its types keep to themselves.
package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/schemas"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
)

// maxMembers bounds the requests for one collection.
const maxMembers = 32

// Session is a bmc.Controller.
type Session struct {
	definition *bmc.BMC
	timing     bmc.Timing
	transport  *transport
	api        *gofish.APIClient
	loggedIn   bool
	// systemPath is that of the machine's ComputerSystem.
	systemPath string
}

// Open logs in and finds the system. trust is called with the certificate's fingerprint before anything is sent,
// unless the definition says what to trust. It returns the fingerprint that the certificate must have.
func Open(ctx context.Context, b *bmc.BMC, timing bmc.Timing, trust Trust) (*Session, error) {
	s := &Session{definition: b, timing: timing, transport: newTransport(b, trust)}
	// Basic authentication takes none of the few sessions that a BMC has.
	err := s.connect(ctx, true)
	if statusOf(err) == http.StatusUnauthorized && !s.transport.offersBasic.Load() {
		err = s.connect(ctx, false)
	}
	if err != nil {
		s.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Session) connect(ctx context.Context, basic bool) error {
	api, err := gofish.ConnectContext(ctx, gofish.ClientConfig{
		Endpoint: "https://" + s.definition.Endpoint().Address(), BasicAuth: basic,
		Username: s.definition.Username, Password: s.definition.Password,
		HTTPClient: &http.Client{Transport: s.transport, Timeout: s.timing.Answer}, NoModifyTransport: true,
		ReuseConnections: true,
	})
	if err != nil {
		return err
	}
	s.api, s.loggedIn = api, !basic
	systems, err := s.members(ctx, link{"/redfish/v1/Systems"})
	if err != nil {
		return err
	}
	var names []string
	for _, system := range systems {
		names = append(names, path.Base(system.Path))
		if want := s.definition.Endpoint().System; want == names[len(names)-1] || want == "" && len(systems) == 1 {
			s.systemPath = system.Path
			return nil
		}
	}
	return bmc.Finalf("it has the systems [%s]; end its url in the right one, like /redfish/v1/Systems/NAME",
		strings.Join(names, ", "))
}

// Close deletes its session even if the caller's context has ended.
func (s *Session) Close() {
	if s.loggedIn {
		s.api.WithContext(context.Background()).Logout()
	}
	s.transport.CloseIdleConnections()
}

type link struct {
	Path string `json:"@odata.id"`
}

// resource is what every resource has.
type resource struct {
	link
	ETag string `json:"@odata.etag"`
}

func (r *resource) located(at, etag string) { r.Path, r.ETag = at, cmp.Or(etag, r.ETag) }

type action struct {
	Target string `json:"target"`
}

func (s *Session) get(ctx context.Context, at string, into interface{ located(at, etag string) }) error {
	response, err := s.api.WithContext(ctx).Get(at)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(into); err != nil {
		return fmt.Errorf("its answer for %s cannot be read: %w", at, err)
	}
	into.located(at, response.Header.Get("ETag"))
	return nil
}

func (s *Session) members(ctx context.Context, of link) ([]link, error) {
	var collection struct {
		resource
		Members []link
	}
	if of.Path == "" {
		return nil, nil
	}
	err := s.get(ctx, of.Path, &collection)
	return collection.Members, err
}

// patch tries each form of an ETag that some BMC insists on. It never sends an empty one.
func (s *Session) patch(ctx context.Context, r resource, body any) error {
	var etags []string
	if strong := strings.TrimPrefix(r.ETag, "W/"); strings.Trim(strong, `"`) != "" {
		if etags = []string{r.ETag}; strong != r.ETag {
			etags = append(etags, strong)
		}
	}
	for _, etag := range etags {
		response, err := s.api.WithContext(ctx).PatchWithHeaders(r.Path, body, map[string]string{"If-Match": etag})
		if !schemas.Is412PreconditionFailed(err) {
			return s.finish(ctx, response, err)
		}
	}
	response, err := s.api.WithContext(ctx).Patch(r.Path, body)
	return s.finish(ctx, response, err)
}

func (s *Session) post(ctx context.Context, to string, body any) error {
	response, err := s.api.WithContext(ctx).Post(to, body)
	return s.finish(ctx, response, err)
}

// finish waits for the task that a request has begun, if it has begun one.
func (s *Session) finish(ctx context.Context, response *http.Response, err error) error {
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	monitor, err := response.Location()
	if response.StatusCode != http.StatusAccepted || errors.Is(err, http.ErrNoLocation) {
		return nil
	} else if err != nil {
		return err
	}
	return s.timing.Until(ctx, func() error { return s.checkTask(ctx, monitor.Path) })
}

func (s *Session) checkTask(ctx context.Context, at string) error {
	response, err := s.api.WithContext(ctx).Get(at)
	if statusOf(err) == http.StatusNotFound { // a monitor may go once its task has ended
		return nil
	} else if isRefusal(err) {
		return bmc.Finalf("its task has failed: %s", s.explain(err))
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	var task struct {
		TaskState  schemas.TaskState
		TaskStatus schemas.Health
		Messages   []struct{ Message string }
	}
	_ = json.NewDecoder(response.Body).Decode(&task) // a monitor need not have a body
	switch state := task.TaskState; {
	case state == schemas.ExceptionTaskState, state == schemas.KilledTaskState, state == schemas.CancelledTaskState,
		task.TaskStatus == schemas.CriticalHealth:
		return bmc.Finalf("its task has failed: %v", task.Messages)
	case response.StatusCode == http.StatusAccepted, state != "" && state != schemas.CompletedTaskState:
		return fmt.Errorf("its task %s has not ended after %s", at, s.timing.Settle)
	}
	return nil
}
