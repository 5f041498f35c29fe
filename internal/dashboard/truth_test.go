//go:build e2e

package dashboard_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func (b *browser) lacks(selector string, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		if text := b.text(selector); strings.Contains(text, part) {
			b.t.Errorf("%q is in:\n%.2000s", part, text)
		}
	}
}

// shown reports whether the element takes any room, at the present width.
func (b *browser) shown(selector string) bool {
	return b.eval(fmt.Sprintf("document.querySelector(%q)?.offsetHeight > 0", selector)) == "true"
}

func TestAStrangerIsAnnouncedAndGivenAGroupThatWorks(t *testing.T) {
	s := st.New(t, nil)
	st.Must(t, os.CopyFS(s.Config.DataPath, os.DirFS("../../examples/cluster")))
	s.Start()
	b := signedIn(t, s)
	for _, n := range []int{7, 8, 9} {
		s.Get(fmt.Sprintf("/ipxe?mac=%s&serial=CZ30%d", st.MAC(n), n))
		b.await("#notice", "A new machine has no group: "+st.MAC(n))
	}
	b.visit("#/attention")
	b.await("main tbody tr", st.MAC(9))
	b.do(chromedp.EmulateViewport(320, 640))
	b.await(row(8), "serial CZ308", "127.0.0.1", "s ago")
	b.look("strangers")

	b.do(chromedp.Click(chromedp.CSS("#notice a")))
	b.await("main pre", "profile: # choose one: controller, worker", "hostname: ")
	choose := func(nth int, value string) {
		b.eval(fmt.Sprintf("(s => {s.value = %q; s.dispatchEvent(new Event('change'))})(document.querySelectorAll('select')[%d])", value, nth))
	}
	choose(0, "controller")
	b.await("main pre", "profile: controller", "bootstrap: control-plane")
	choose(1, "")
	b.await("main pre", "bootstrap: # choose one")
	choose(0, "worker")
	b.await("main pre", "profile: worker", "bootstrap: workers")
	b.until("document.querySelectorAll('select')[1].value === 'workers'")
	b.look("new-group")
	st.Write(t, s.Config.DataPath, st.Files{"groups/new.yaml": b.text("main pre")})
	b.await("main .facts", "worker", "workers")
	b.await("main", "it asked to boot before it had a group")
	b.lacks("#notice", "error")
}

func TestAFailingBootstrapAndAStuckOne(t *testing.T) {
	s := st.Start(t, st.Cluster(4).With(st.Files{"bootstraps/cluster.yaml": "{members: 3, command: /opt/bootstrap, ready: /opt/probe}"}))
	b := signedIn(t, s)
	var nodes []*st.Node
	for n := 1; n <= 4; n++ {
		nodes = append(nodes, node(s, n))
		st.Must(t, nodes[n-1].Boot(t.Context()))
	}
	report := func(n int, lines ...string) st.Answer {
		t.Helper()
		answer, err := nodes[n-1].Report(t.Context(), lines...)
		st.Must(t, err)
		return answer
	}
	report(1)
	b.await(row(1), "node4 ("+st.MAC(4))
	b.until(`(note => note.scrollHeight <= note.clientHeight)(document.querySelector('.note .text'))`)
	report(2)
	report(3)
	report(4)
	report(3, "failure\tthe bootstrap exited with status 1")
	b.visit("#/bootstraps")
	b.await("main .card", "failing", "its run is failing on node3", "exited with status 1")
	b.look("failing-list")
	b.visit("#/bootstraps/cluster")
	b.await("main", "Members\n4", "3 members", "Confirmed\n4", "node3: granted bootstrap")
	b.lacks("main", "running", "4 of 3")
	b.until("parseFloat(document.querySelector('.meter.bad i').style.width) < 50")
	b.look("failing")

	s.API(http.MethodPost, "/machines/node3/reprovision", "{}")
	b.await("main", "stuck", "in attempt 1, which has ended")
	b.lacks(".members", "holder")
	b.visit("#/attention")
	b.await("main", "cluster was granted to "+st.MAC(3)+", which has been reprovisioned")
	b.look("stuck")
	b.visit("#/bootstraps/cluster")
	b.press("view", "Release…")
	b.await("dialog", "in attempt 1")
	b.press("dialog", "Release")
	b.await(".history", "the grant was taken from "+st.MAC(3)+" (by admin)", "node3: granted bootstrap")

	nodes[0].Succeeded = report(1).Grant
	report(1)
	report(1, "failure\tthe probe exited with status 7")
	b.await("main", "failing", "its ready probe is failing on node1", "ran bootstrap")
	b.until("parseFloat(document.querySelector('.meter.bad i').style.width) < 70")
	b.look("failing-probe")

	st.Write(t, s.Config.DataPath, st.Files{"bootstraps/empty.yaml": "{members: 1, command: a}"})
	st.Eventually(t, "a skip", func() bool { return s.API(http.MethodPost, "/bootstraps/empty/skip", "{}").Status == http.StatusOK })
	st.Must(t, os.Remove(s.Config.DataPath+"/bootstraps/empty.yaml"))
	b.visit("#/bootstraps/empty")
	b.await("main", "skipped")
	b.until("!document.querySelector('main').innerText.includes('Needs')")
	b.lacks("main", "0 of 0")
}

func TestAMachinesPageTellsTheTruth(t *testing.T) {
	bundle := "files:\n"
	for i := range 262 {
		bundle += fmt.Sprintf("- {path: /etc/f%03d, content: a}\n", i)
	}
	s := st.Start(t, st.Cluster(2).With(st.Files{"bundles/pki.yaml": bundle}))
	b, n := signedIn(t, s), node(s, 1)
	b.visit("#/machines/node2")
	b.await("main", "It has not measured the 262 paths")
	st.Must(t, n.Boot(t.Context()))
	damaged := regexp.MustCompile(`(?m)^path\t.*/etc/f0([0-5].|6[0-8])\n`).ReplaceAllString(n.NextReport(), "")
	_, err := n.Call(t.Context(), http.MethodPost, "/node/v1/report", damaged)
	st.Must(t, err)
	_, err = node(s, 2).Call(t.Context(), http.MethodGet, "/sealed/3?mac="+st.MAC(1), "")
	st.Must(t, err)
	b.visit("#/machines/node1")
	b.await("main", "193 of 262 paths matched", "after it had enrolled")
	b.lacks("main", "not measured", "Approve…")
	b.until(`/^\d{4}-\d\d-\d\d\s+\d\d:\d\d:\d\d$/.test(document.querySelector('.timeline time').innerText)`)
	b.do(chromedp.EmulateViewport(320, 640))
	if !b.shown(".timeline tr:nth-child(2) time") {
		t.Error("a phone shows no times")
	}

	b.press("view", "Reprovision…")
	b.eval("history.back()")
	b.await("h1", "node2")
	b.until("!document.querySelector('dialog').open")
}

func TestTheReadersPlaceInALongList(t *testing.T) {
	files := st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "")})
	for n := 2; n <= 2000; n++ {
		files[fmt.Sprintf("groups/node%d.yaml", n)] = st.Group(n, "")
	}
	s := st.Start(t, files)
	for n := 1000; n <= 1100; n++ {
		s.Get("/ipxe?mac=" + st.MAC(n))
	}
	b := signedIn(t, s)
	b.await(".filters", "booting 101")
	b.look("two-thousand")
	b.visit("#/?only=booting&offset=100")
	b.await(".pages", "101 to 101 of 101")
	st.Must(t, s.Node(st.MAC(1000), "127.0.0.2").Boot(t.Context()))
	b.until("document.querySelectorAll('tbody tr').length === 100")

	for search, first := range map[string]string{"node1": "node1 ", "5254.0000.0309": "node777 ", "0000.0309": "node777 ", "52:54:0:0:3:9": "node777 "} {
		b.visit("#/?search=" + search)
		b.until(fmt.Sprintf("document.getElementById('search').value === %q", search))
		b.until(fmt.Sprintf("document.querySelector('tbody a').innerText + ' ' === %q", first))
	}

	b.visit("#/")
	b.await(".pages", "1 to 100 of 2,000")
	b.do(chromedp.Click(chromedp.CSS(".pages a")))
	b.await(".pages", "101 to 200")
	b.until("scrollY === 0")
	b.eval("scrollTo(0, 1500), document.querySelectorAll('tbody a')[30].focus({preventScroll: true})")
	name := b.eval("document.activeElement.innerText")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.await("h1", name)
	b.eval("history.back()")
	b.until(fmt.Sprintf("scrollY === 1500 && document.activeElement.innerText === %q", name))

	b.do(chromedp.Click(chromedp.CSS("#search")))
	b.do(chromedp.KeyEvent("node1999"))
	b.until("document.querySelectorAll('tbody tr').length === 1")
	b.eval("history.back()")
	b.await(".pages", "1 to 100 of 2,000")
	b.until("document.getElementById('search').value === ''")
}

func TestAFailingBootstrapOfTwoThousand(t *testing.T) {
	s := st.Start(t, st.Cluster(2000).With(st.Files{"bootstraps/cluster.yaml": "{members: 1, runs: each, command: /opt/join}"}))
	n := s.Node(st.MAC(1777), "127.0.0.2")
	st.Must(t, n.Boot(t.Context()))
	_, err := n.Report(t.Context())
	st.Must(t, err)
	b := signedIn(t, s)
	b.visit("#/bootstraps/cluster")
	b.await(".history", "node1777: granted bootstrap")
	_, err = n.Report(t.Context(), "failure\tthe bootstrap exited with status 1")
	st.Must(t, err)
	b.await(".members tbody tr", "node1777", "failing")
	b.await("main", "Members\n2,000", "And 1,700 more members")
	b.look("large-bootstrap")
	b.visit("#/")
	b.await("main tbody tr", "node1777", "exited with status 1")
	b.look("large-fleet")
	b.visit("#/attention")
	b.await("main", "its run is failing on node1777")
	b.look("large-attention")
}

func TestManyFaultsAndAPastedToken(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	b := openBrowser(t)
	b.do(chromedp.Navigate(s.APIURL))
	b.await("h1", "Sign in")
	b.do(chromedp.KeyEvent("é…" + kb.Enter))
	b.await("main", "That is not a token")
	b.eval(fmt.Sprintf("document.querySelector('input').value = %q", "“"+s.Token+"” "))
	b.press("view", "Sign in")
	b.await("header", "Sign out")

	files := st.Files{}
	for n := 2; n <= 231; n++ {
		files[fmt.Sprintf("groups/node%d.yaml", n)] = st.Group(n, "selecter: {}")
	}
	st.Write(t, s.Config.DataPath, st.Files{"groups/node2.yaml": "profile: node\nmetadata: {}\nselector: {mac: '" + st.MAC(2) + "'}"})
	b.visit("#/attention")
	b.await("main", "groups/node2.yaml:2", "does not suit ignition/node.yaml:6")
	st.Write(t, s.Config.DataPath, files)
	b.await("main", "And 31 more faults")
	b.do(chromedp.Click(chromedp.Search(`//a[text()="Show all 231"]`)))
	b.until("document.querySelectorAll('.faults tbody tr').length === 231")
}

func TestOnlyStrangers(t *testing.T) {
	s := st.Start(t, nil)
	s.Get("/ipxe?mac=" + st.MAC(1))
	signedIn(t, s).await("h1", "1 machine with no group")
}

func TestAMachinesHardwareAndTheRowOfItsGroup(t *testing.T) {
	s := st.Start(t, st.Kept(0, "").With(st.Files{
		"profiles/node.yaml": "boot: {kernel: http://images.invalid/vmlinuz}\nignition_id: node.yaml\ninstall: {os: fedora-coreos, disk: {pick: smallest}}",
		"groups/rack.yaml":   "for_each: rack.csv\nid: '{{.name}}'\nselector: {mac: '{{.mac}}'}\nprofile: node\nmetadata: {hostname: a}",
		"rack.csv":           "name,mac\nnode1," + st.MAC(1),
	}))
	b := signedIn(t, s)
	s.Get(fmt.Sprintf("/hardware?mac=%s&model=%x", st.MAC(1), "<b>C100</b>"))
	b.visit("#/machines/node1")
	b.await("main", "<b>C100</b>", "Its disks are not known until", "It comes from row 2 of", "{pick: smallest}")

	disks := st.Disks(3840, 480, 32)
	disks[2] += ` TRAN="usb"`
	s.Survey(st.MAC(1), "node", "fedora-coreos", "", append(disks, "maker Example", "model C100", "firmware 2.1.0", "processor Xeon Gold",
		"processors 2", "threads 64", "memory_kib 67108864", `nic NAME="eno1" MAC="`+st.MAC(1)+`" DRIVER="ice" SPEED="25000"`)...)
	b.await("main", "Example", "2.1.0", "2 × Xeon Gold, 64 threads", "64.0 GiB", "ice, 25000 Mb/s")
	for nth, parts := range [][]string{{"ata-32", "never matches", "32.1 GB"}, {"ata-3840", "3.84 TB"}, {"ata-480", "chosen", "480 GB"}} {
		b.await(fmt.Sprintf(".disks tbody tr:nth-child(%d)", nth+1), parts...)
	}
	b.look("hardware")
}
