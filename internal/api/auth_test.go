package api_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// want checks a reply's status and text, and that an error is a Problem.
func want(t *testing.T, reply st.Reply, status int, parts ...string) st.Reply {
	t.Helper()
	if reply.Status != status {
		t.Fatalf("status is %d, not %d: %.500s", reply.Status, status, reply.Body)
	}
	text := reply.Body
	if status >= 400 {
		problem := decode[wire.Problem](t, reply)
		if reply.Header.Get("Content-Type") != wire.ProblemType || problem.Status != status || problem.Title == "" || problem.Detail == "" {
			t.Errorf("not a problem as RFC 9457 has it: %v %s", reply.Header, reply.Body)
		}
		text = problem.Error()
	}
	st.Contains(t, text, parts...)
	return reply
}

func decode[T any](t *testing.T, reply st.Reply) (value T) {
	t.Helper()
	st.Must(t, json.Unmarshal([]byte(reply.Body), &value))
	return value
}

// TestEveryRouteNeedsTheRightToken takes the routes from the OpenAPI document,
// so that a new one cannot be missed.
func TestEveryRouteNeedsTheRightToken(t *testing.T) {
	s := st.Start(t, nil)
	reader, err := s.Client().CreateToken(t.Context(), "reader", true)
	st.Must(t, err)
	writer, err := s.Client().CreateToken(t.Context(), "writer", false)
	st.Must(t, err)
	paths := decode[struct {
		Paths map[string]map[string]struct{}
	}](t, want(t, s.API("GET", "/openapi.json", ""), 200)).Paths
	paths[wire.Prefix+"/openapi.json"] = map[string]struct{}{"get": {}}

	routes := 0
	for pattern, methods := range paths {
		// The stream is given a filter that it refuses, so that it ends.
		path := strings.Replace(regexp.MustCompile(`\{\w+\}`).ReplaceAllString(pattern, "x"), "/stream", "/stream?machine=x", 1)
		for method := range methods {
			routes++
			method = strings.ToUpper(method)
			call := func(headers ...string) st.Reply { return s.Do(method, s.APIURL+path, "", headers...) }
			t.Run(method+pattern, func(t *testing.T) {
				if want(t, call(), 401).Header.Get("WWW-Authenticate") == "" {
					t.Error("no challenge")
				}
				for _, wrong := range []string{"Bearer wrong", "Bearer ", "Bearer " + s.Token + "x", "Basic " + s.Token} {
					want(t, call("Authorization", wrong), 401)
				}
				adminOnly := strings.Contains(path, "/tokens") || strings.HasSuffix(path, "/backup")
				signsIn := strings.HasSuffix(path, "/links") || strings.Contains(path, "/sessions")
				for secret, allowed := range map[string]bool{reader.Secret: method == http.MethodGet && !adminOnly && !strings.Contains(path, "/blobs") && !strings.Contains(path, "/outputs/") || signsIn, writer.Secret: !adminOnly, s.Token: true} {
					if reply := call("Authorization", "Bearer "+secret); !allowed {
						want(t, reply, 403)
					} else if reply.Status == 401 || reply.Status == 403 || reply.Status >= 500 {
						t.Errorf("a token that should do got %d %s", reply.Status, reply.Body)
					}
				}
			})
		}
	}
	if routes < 45 {
		t.Errorf("only %d routes were found", routes)
	}
	want(t, s.Do("GET", s.APIURL+"/readyz", ""), 200)
	want(t, s.API("GET", "/nothing", ""), 404, "no such route")
}

func TestTokensAreNamedAndRevocable(t *testing.T) {
	s := st.Start(t, nil)
	token, err := s.Client().CreateToken(t.Context(), "ci", false)
	st.Must(t, err)
	want(t, s.API("POST", "/tokens", `{"name":"ci"}`), 409, "taken")
	want(t, s.API("POST", "/tokens", `{"name":"admin"}`), 409)
	want(t, s.API("POST", "/tokens", `{"name":"a\nb"}`), 422, "name")
	s.Stop()
	s.Start()
	as := []string{"Authorization", "Bearer " + token.Secret}
	want(t, s.API("PUT", "/profiles/p", "{}", as...), 201)
	if listed := want(t, s.API("GET", "/tokens", ""), 200, `"ci"`); strings.Contains(listed.Body, "secret") {
		t.Error(listed.Body)
	}
	for range 2 {
		want(t, s.API("DELETE", "/tokens/ci", ""), 204)
	}
	want(t, s.API("GET", "/profiles/p", "", as...), 401)
	s.Stop()
	s.Start()
	want(t, s.API("GET", "/profiles/p", "", as...), 401)

	events, err := s.Client().Events(t.Context(), client.EventFilter{}, 0)
	st.Must(t, err)
	var history []string
	for _, e := range events {
		history = append(history, e.Actor+": "+e.Message)
	}
	if got := strings.Join(history, "; "); got != `admin: token "ci" was created; ci: profile "p" was created; admin: token "ci" was revoked` {
		t.Error(got)
	}
}
