//go:build e2e

package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/pilotlight-boot/pilotlight/internal/backup"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const (
	dialogOpen = "document.querySelector('dialog').open"
	answered   = "!" + dialogOpen + " || document.querySelector('dialog [role=alert]').innerText !== ''"
)

// prompt opens an action's dialog, once the page shows the parts.
func (b *browser) prompt(route, action string, parts ...string) {
	b.t.Helper()
	b.visit(route)
	b.await("main", parts...)
	b.press("view", action+"…")
	b.until(dialogOpen)
}

func (b *browser) dismiss() {
	b.t.Helper()
	b.do(chromedp.KeyEvent(kb.Escape))
	b.until("!" + dialogOpen)
}

// refused confirms the open dialog, which must then say what has changed.
func (b *browser) refused(action string, parts ...string) {
	b.t.Helper()
	b.press("dialog", action)
	b.until(answered)
	if b.eval(dialogOpen) != "true" {
		b.t.Errorf("%s was done, on a view that was out of date", action)
		return
	}
	st.Contains(b.t, b.text("dialog [role=alert]"), append(parts, "Refused")...)
	b.look("refused-" + strings.ToLower(action))
	b.dismiss()
}

// granted boots a machine, and returns once it has been told to run the bootstrap.
func granted(t *testing.T, s *st.Server, n int) *st.Node {
	machine := node(s, n)
	st.Must(t, machine.Boot(t.Context()))
	for machine.Succeeded == "" {
		_, err := machine.Step(t.Context())
		st.Must(t, err)
	}
	return machine
}

func TestAnActionOnAStalePromptIsRefused(t *testing.T) {
	s := st.Start(t, st.Cluster(2).With(st.Files{
		"bootstraps/cluster.yaml": "{members: 1, command: /opt/bootstrap}", "groups/node3.yaml": st.Group(3, "release: approved"),
	}))
	b := signedIn(t, s)
	granted(t, s, 1)
	b.prompt("#/bootstraps/cluster", "Release", "is running on node1")
	s.API("POST", "/bootstraps/cluster/release", "")
	s.API("POST", "/machines/node1/reprovision", "{}") // so that no one waits for its run to stop
	second := granted(t, s, 2)
	b.refused("Release", "now held by "+st.MAC(2))

	b.prompt("#/bootstraps/cluster", "Reset", "is running on node2")
	st.Must(t, second.StepUntil(t.Context(), "ready"))
	b.refused("Reset", "has succeeded on "+st.MAC(2))

	b.prompt("#/machines/node2", "Reprovision", "Timeline")
	s.API("POST", "/machines/node2/reprovision", "{}")
	b.refused("Reprovision", "now in attempt 2")

	if node(s, 3).Boot(t.Context()) == nil {
		t.Fatal("the machine was not held")
	}
	b.prompt("#/machines/node3", "Approve", "node3")
	s.API("POST", "/machines/node3/approve", `{"address": "127.0.0.99"}`)
	b.refused("Approve", "127.0.0.99 has been approved")
}

func TestEachPromptNamesTheMachinesThatItTouches(t *testing.T) {
	s := st.Start(t, st.Cluster(3).With(st.Files{"bootstraps/cluster.yaml": "{members: 1, command: /opt/bootstrap}"}))
	b := signedIn(t, s)
	granted(t, s, 2)
	st.Must(t, node(s, 1).Boot(t.Context()))
	lists := func(name string, machines ...int) {
		t.Helper()
		lines := strings.Count(b.text("dialog .touched"), "52:54")
		for _, n := range machines {
			st.Contains(t, b.text("dialog .touched"), "node"+st.MAC(n)[16:]+" ("+st.MAC(n)+")")
		}
		if lines != len(machines) || !strings.Contains(b.text("dialog"), "holds the grant") {
			t.Fatalf("%s should list %v, and name the holder:\n%s", name, machines, b.text("dialog"))
		}
		b.look(name)
	}
	b.prompt("#/bootstraps/cluster", "Release", "is running on node2")
	lists("release", 2)
	b.dismiss()
	b.prompt("#/machines/node2", "Reprovision", "Timeline")
	lists("reprovision", 2)
	b.dismiss()
	b.prompt("#/bootstraps/cluster", "Reset", "is running on node2")
	lists("reset", 1, 2)
	b.do(chromedp.Click(chromedp.CSS("dialog input")))
	lists("reset-reprovision", 1, 2, 3)
	b.dismiss()
	b.prompt("#/bootstraps/cluster", "Skip")
	lists("skip", 1, 2, 3)
	b.press("dialog", "Skip")
	b.until("!" + dialogOpen)
	st.Contains(t, s.API("GET", "/bootstraps/cluster/status", "").Body, `"skipped":true`)
}

func TestAGateThatARestoreHasShutCanBeReleased(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	st.Must(t, node(s, 1).Boot(t.Context()))
	file := s.API("GET", "/backup", "").Body
	s.Stop()
	s.Config.StatePath = t.TempDir()
	_, err := backup.Restore{Folders: statedir.Folders{State: s.Config.StatePath, Keys: s.Config.StatePath}}.From(t.Context(), strings.NewReader(file))
	st.Must(t, err)
	s.Start()
	b := signedIn(t, s)
	b.prompt("#/bootstraps/cluster", "Release", "Members")
	b.await("dialog", "may have run already", "node1", "has not reported")
	b.look("release-doubts")
	b.press("dialog", "Release")
	b.until("!" + dialogOpen)
	if status := s.API("GET", "/bootstraps/cluster/status", "").Body; strings.Contains(status, `"doubts"`) {
		t.Errorf("it is still shut: %s", status)
	}
}

func TestARequestThatHasGoneCannotBeCancelled(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	behind, err := url.Parse(s.APIURL)
	st.Must(t, err)
	arrived, letThrough := make(chan struct{}), make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/reprovision") {
			close(arrived)
			select {
			case <-letThrough:
			case <-t.Context().Done():
			}
		}
		httputil.NewSingleHostReverseProxy(behind).ServeHTTP(w, r)
	}))
	t.Cleanup(slow.Close)
	link, err := s.Client().DashboardLink(t.Context())
	st.Must(t, err)
	b := openBrowser(t)
	b.do(chromedp.Navigate(strings.Replace(link.URL, s.APIURL, slow.URL, 1)))
	b.await(row(1), "node1")
	b.prompt("#/machines/node1", "Reprovision", "Timeline")
	b.press("dialog", "Reprovision")
	<-arrived
	b.press("dialog", "Cancel")
	b.do(chromedp.KeyEvent(kb.Escape + kb.Escape + kb.Escape))
	if b.eval(dialogOpen) != "true" {
		t.Fatal("the dialog has closed, as if the request had been called back")
	}
	close(letThrough)
	b.until("!" + dialogOpen)
	b.await("main", "attempt 2 begins")
}

func TestSigningOutEndsTheSessionOrSaysThatItCouldNot(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	b := signedIn(t, s)
	secret := b.eval("JSON.parse(localStorage.getItem('pilotlight-session')).secret")
	s.Stop()
	b.press("top", "Sign out")
	b.until(dialogOpen + " || document.querySelector('.sign-in') !== null")
	if !strings.Contains(b.text("dialog"), "still signed in") {
		t.Fatal("it shows a sign-out that the server never heard of")
	}
	b.dismiss()
	s.Start()
	b.press("top", "Sign out")
	b.await("h1", "Sign in")
	if status := s.API("GET", "/status", "", "Authorization", "Bearer "+secret).Status; status != http.StatusUnauthorized {
		t.Errorf("its secret still gets %d", status)
	}
}
