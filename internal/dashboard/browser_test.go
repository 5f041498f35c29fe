//go:build e2e

package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// browser is a headless Chromium with a profile of its own. An exception in the page, or
// a breach of its policy, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) *browser {
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal("chromium is missing: apt-get install chromium")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.WindowSize(1280, 800),
		chromedp.StartTimeout(2*time.Minute), chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	b := &browser{t, ctx}
	st.Must(t, chromedp.Do(ctx))
	listening, stopListening := context.WithCancel(ctx)
	exceptions, entries := chromedp.Events(listening, runtime.ExceptionThrown), chromedp.Events(listening, cdplog.EntryAdded)
	var listeners sync.WaitGroup
	listeners.Go(func() {
		for e, err := range exceptions {
			if err == nil {
				t.Errorf("in the page: %v", &chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails})
			}
		}
	})
	listeners.Go(func() {
		for e, err := range entries {
			if err == nil && e.Entry.Level == cdplog.EntryLevelError && e.Entry.Source != cdplog.EntrySourceNetwork {
				t.Errorf("in the page: %s", e.Entry.Text)
			}
		}
	})
	t.Cleanup(func() {
		stopListening()
		listeners.Wait()
		if t.Failed() {
			t.Logf("the page says:\n%.3000s", b.text("body"))
		}
	})
	return b
}

// signedIn returns a browser that has followed a new link to the server.
func signedIn(t *testing.T, s *st.Server) *browser {
	b := openBrowser(t)
	link, err := s.Client().DashboardLink(t.Context())
	st.Must(t, err)
	b.do(chromedp.Navigate(link.URL))
	b.await("header", "Sign out")
	return b
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	st.Must(b.t, err)
	return result
}

func (b *browser) do(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, action)
}

func (b *browser) eval(script string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string]("String("+script+")"))
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf("document.querySelector(%q)?.innerText ?? ''", selector))
}

func (b *browser) until(condition string) {
	b.t.Helper()
	st.Eventually(b.t, condition, func() bool { return b.eval(condition) == "true" })
}

// await returns once the first element that the selector finds shows each of the parts.
func (b *browser) await(selector string, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		b.until(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%s)", selector, strconv.Quote(part)))
	}
}

func (b *browser) visit(route string) { b.eval("location.hash = " + strconv.Quote(route)) }

// press clicks the button with this text, below the element that has this id.
func (b *browser) press(id, text string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.Search(fmt.Sprintf(`//*[@id=%q]//button[text()=%q]`, id, text))))
}

// look fails if the view is wider than a laptop's or a phone's screen. With SCREENSHOTS
// set, it leaves a picture of each in that folder.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		name, theme   string
		width, height int64
	}{{"phone", "dark", 320, 640}, {"laptop", "light", 1280, 720}} {
		b.do(chromedp.EmulateViewport(screen.width, screen.height))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.theme}, {Name: "prefers-reduced-motion", Value: "reduce"}},
		})
		st.Must(b.t, err)
		if b.eval("document.documentElement.scrollWidth <= "+strconv.Itoa(int(screen.width))) != "true" {
			b.t.Errorf("%s is too wide for a %s", name, screen.name)
		}
		if folder := os.Getenv("SCREENSHOTS"); folder != "" {
			picture := run(b, chromedp.FullScreenshot(100))
			st.Must(b.t, os.WriteFile(filepath.Join(folder, name+"-"+screen.name+".png"), picture, 0o644))
		}
	}
}
