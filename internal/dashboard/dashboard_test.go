//go:build e2e

package dashboard_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func row(n int) string { return fmt.Sprintf(`tr[data-mac="%s"]`, st.MAC(n)) }

func node(s *st.Server, n int) *st.Node { return s.Node(st.MAC(n), fmt.Sprintf("127.0.0.%d", 10+n)) }

func TestARowAdvancesAndThePageOutlivesARestart(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	b, n := signedIn(t, s), node(s, 1)
	b.await(row(1), "node1", "expected")
	b.eval("window.loadedOnce = true")
	st.Must(t, n.Boot(t.Context()))
	b.await(row(1), "enrolled")

	s.Stop()
	b.await("#notice", "does not answer")
	b.await(row(1), "enrolled")
	s.Start()
	st.Must(t, n.StepUntil(t.Context(), "ready"))
	b.await(row(1), "ready")
	b.await("h1", "1 of 1 machine ready")
	if b.text("#notice") != "" || b.eval("window.loadedOnce") != "true" {
		t.Errorf("the page was loaded again, or still says %q", b.text("#notice"))
	}
}

func TestEachActionAsksAndThenActs(t *testing.T) {
	s := st.Start(t, st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "bootstrap: cluster\nrelease: approved")}))
	b, n := signedIn(t, s), node(s, 1)
	if n.Boot(t.Context()) == nil {
		t.Fatal("the machine was not held")
	}
	b.press("view", "Approve…")
	b.await("dialog", "127.0.0.11")
	b.do(chromedp.KeyEvent(kb.Enter)) // Cancel has the focus
	b.until("!document.querySelector('dialog').open")
	if n.Boot(t.Context()) == nil {
		t.Fatal("a cancelled approval released the secrets")
	}
	confirm := func(action string) {
		b.press("view", action+"…")
		b.press("dialog", action)
		b.until("!document.querySelector('dialog').open")
	}
	confirm("Approve")
	st.Must(t, n.Boot(t.Context()))
	st.Must(t, n.StepUntil(t.Context(), "confirmed"))

	b.visit("#/bootstraps/cluster")
	b.await("main", "is running on node1", "holder")
	confirm("Release")
	confirm("Reset")
	b.visit("#/machines/node1")
	confirm("Reprovision")
	b.await("main", "attempt 2 begins")
	st.Contains(t, s.API("GET", "/events", "").Body, `"approved"`, `"released"`, `"reset"`, `"reprovisioned"`, `"actor":"admin"`)
}

func TestWhatAMachineSentStaysText(t *testing.T) {
	const markup = `<img src=x onerror=window.broken=1><b>bold</b>`
	s := st.Start(t, st.Cluster(1))
	s.Get("/ipxe?mac=" + st.MAC(1) + "&hostname=" + url.QueryEscape(markup))
	n := node(s, 1)
	st.Must(t, n.Boot(t.Context()))
	_, err := n.Report(t.Context(), "failure\tfailed "+markup)
	st.Must(t, err)
	s.Get("/ipxe?mac=" + st.MAC(2) + "&hostname=" + url.QueryEscape(markup))
	b := signedIn(t, s)
	for route, parts := range map[string][]string{
		"#/": {markup, "failed " + markup}, "#/attention": {"Discovered", markup},
		"#/machines/" + st.MAC(1): {"Problem: failed " + markup}, "#/machines/" + st.MAC(2): {"hostname=" + markup},
	} {
		b.visit(route)
		b.await("main", parts...)
		if b.eval("document.querySelectorAll('main img').length + '/' + window.broken") != "0/undefined" {
			t.Errorf("%s made markup of it", route)
		}
	}
}

func TestSigningIn(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	link, err := s.Client().DashboardLink(t.Context())
	st.Must(t, err)
	b := openBrowser(t)
	b.do(chromedp.Navigate(link.URL))
	b.await(row(1), "expected")
	if address := b.eval("location.href"); strings.Contains(address, "sign-in") {
		t.Errorf("the code is still in %s", address)
	}
	b.press("top", "Sign out")
	b.await("h1", "Sign in")
	b.visit(link.URL[strings.Index(link.URL, "#"):])
	b.await("main", "has been used")
	b.look("sign-in")

	token, err := s.Client().CreateToken(t.Context(), "watcher", true)
	st.Must(t, err)
	b.do(chromedp.KeyEvent(token.Secret + kb.Enter))
	b.await("header", "watcher (read-only)")
	b.visit("#/machines/node1")
	b.await("main", "Timeline")
	if b.eval("document.querySelectorAll('main button').length") != "0" || strings.Contains(b.eval("JSON.stringify(localStorage)"), token.Secret) {
		t.Error("a read-only user is offered an action, or the browser has kept the token")
	}
	st.Must(t, s.Client().RevokeToken(t.Context(), "watcher"))
	b.await("main", "Your session has ended")
}

func TestTenThousandMachinesByKeyboard(t *testing.T) {
	files := st.Cluster(1)
	for n := 2; n <= 10000; n++ {
		files[fmt.Sprintf("groups/node%d.yaml", n)] = st.Group(n, "")
	}
	s := st.Start(t, files)
	n := s.Node(st.MAC(9000), "127.0.0.2")
	st.Must(t, n.Boot(t.Context()))
	_, err := n.Report(t.Context(), "path\tfile\t600\t0\t0\troot\troot\t-\tffff\t/etc/pki/ca.key", "failure\tthe disk is full")
	st.Must(t, err)
	b := signedIn(t, s)
	b.await("tbody tr", "node9000", "the disk is full")
	b.await(".pages", "1 to 100 of 10,000")
	b.do(chromedp.Click(chromedp.CSS(".pages a")))
	b.await(".pages", "101 to 200")
	b.do(chromedp.KeyEvent("/" + kb.Backspace + strings.ReplaceAll(st.MAC(7777), ":", "-"))) // chromedp types a key even if the page has refused it
	b.until("document.querySelectorAll('tbody tr').length === 1")
	b.do(chromedp.KeyEvent(kb.ArrowDown + kb.Enter))
	b.await("h1", "node7777")
	b.await("main", "selects it by the marked labels")
}
