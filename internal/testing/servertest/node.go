package servertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/sim"
)

const nodeDir = "/var/lib/pilotlight/"

// Node speaks a node's side of the protocol, and runs nothing. It claims to have
// on disk whatever its manifest lists.
type Node struct {
	MAC string
	// Files are what Ignition would have written, by path.
	Files Files
	// Credential is the value of its Authorization header.
	Credential string
	// Succeeded is the grant under which its bootstrap has succeeded.
	Succeeded string
	// Outputs are what it makes when it is asked, by name.
	Outputs Files
	// Turn is the number that the server last gave it.
	Turn uint64
	// FirstVersion has it report as the first version's agent does.
	FirstVersion bool
	// Unhealthy is why its health check fails, and TurnFails why its turns in a rollout do, if they do.
	Unhealthy, TurnFails string
	// TPM is what it proves in place of a ticket. It may be nil.
	TPM *sim.TPM
	// Fetched has the contents that it got in its turns, by path.
	Fetched Files

	server    Endpoints
	transport *http.Transport
	probed    bool
	checked   string
	roll      string // its report's lines about its turn
}

// Answer is the server's reply to a report.
type Answer struct{ Action, Stage, Grant, Revision, Wanted, Logged, Body string }

// Node returns a machine that has not booted, and whose address is on loopback.
func (e Endpoints) Node(mac, address string) *Node {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(address)}}
	return &Node{
		MAC: mac, Files: Files{}, Fetched: Files{}, Credential: "Bearer " + mac + "/" + rand.Text() + rand.Text(), server: e,
		transport: &http.Transport{DialContext: dialer.DialContext, TLSClientConfig: &tls.Config{RootCAs: e.Roots}},
	}
}

// MoveTo has the node ask another replica from now on.
func (n *Node) MoveTo(replica Endpoints) { n.server = replica }

// Call asks the TLS listener, with the node's credential.
func (n *Node) Call(ctx context.Context, method, path, body string) (Reply, error) {
	return exchange(ctx, n.transport, method, n.server.TLSURL+path, body, "Authorization", n.Credential)
}

func successful(reply Reply, err error) (string, error) {
	if err == nil && reply.Status/100 != 2 {
		err = fmt.Errorf("status %d: %s", reply.Status, reply.Body)
	}
	return reply.Body, err
}

// Ignite fetches the machine's config, and all that it merges.
func (n *Node) Ignite(ctx context.Context) error {
	source, err := url.Parse(n.server.BootURL + "/ignition?mac=" + n.MAC)
	if err != nil {
		return err
	}
	fetch := func(_ *sim.Machine, r *http.Request, _ func(*http.Request) ([]byte, error)) ([]byte, error) {
		body, err := successful(exchange(ctx, n.transport, r.Method, r.URL.String(), ""))
		return []byte(body), err
	}
	files, err := (&sim.Machine{Network: &sim.Network{Around: fetch}}).Ignite(ctx, source)
	maps.Copy(n.Files, files)
	return err
}

// Enrol offers the node's key, with a proof of its TPM or else the ticket from its config.
func (n *Node) Enrol(ctx context.Context) error {
	post := func(route, body string) (string, error) {
		return successful(n.Call(ctx, http.MethodPost, "/node/v1/"+route, body))
	}
	if n.TPM != nil {
		return n.TPM.Prove(n.Files, n.Credential, post)
	}
	_, err := post("enrol", n.Files[nodeDir+"config"])
	return err
}

// Boot is Ignite, then Enrol.
func (n *Node) Boot(ctx context.Context) error {
	if err := n.Ignite(ctx); err != nil {
		return err
	}
	return n.Enrol(ctx)
}

// NextReport returns the body of a report that all is in place, with further
// lines of "name<tab>value".
func (n *Node) NextReport(lines ...string) string {
	manifest := n.Files[nodeDir+"manifest"]
	report := fmt.Sprintf("turn\t%d\nlaid\t%x\nsucceeded\t%s\nmeasured\tyes\n",
		n.Turn, sha256.Sum256([]byte(manifest)), n.Succeeded)
	if !n.FirstVersion {
		report += fmt.Sprintf("can\tagain wait repair run watch stop probe join collect roll\n"+
			"agent\t%s\nos\tStand-in 1.0\nchecked\t%s\nunhealthy\t%s\n%s",
			strings.TrimSpace(n.Files[nodeDir+"bin/version"]), n.checked, n.Unhealthy, n.roll)
	}
	if n.probed {
		report += "probed\tyes\n"
	}
	return report + measurements("path", manifest) + strings.Join(lines, "\n")
}

func measurements(name, manifest string) (lines string) {
	for line := range strings.Lines(manifest) {
		f := strings.Split(line, "\t") // kind mode owner group label digest path
		lines += strings.Join([]string{name, f[0], f[1], f[2], f[3], f[2], f[3], f[4], f[5], f[6]}, "\t")
	}
	return lines
}

// Report sends NextReport. The server may delay its answer for a while.
func (n *Node) Report(ctx context.Context, lines ...string) (Answer, error) {
	body, err := successful(n.Call(ctx, http.MethodPost, "/node/v1/report", n.NextReport(lines...)))
	if err != nil {
		return Answer{}, err
	}
	field := func(name string) string { return sim.Field(body, name) }
	n.Turn, err = strconv.ParseUint(field("turn"), 10, 64)
	if field("stage") != "" {
		n.checked, _, _ = strings.Cut(field("check"), " ")
	}
	if field("ended") != "" {
		n.roll = ""
	}
	return Answer{
		field("action"), field("stage"), field("grant"), field("revision"), field("wanted"), field("logged"), body,
	}, err
}

// Step reports, and then acts as if it had done what the answer asks.
func (n *Node) Step(ctx context.Context) (Answer, error) {
	a, err := n.Report(ctx)
	switch a.Action {
	case "collect":
		err = n.collect(ctx, a.Wanted)
	case "run", "join":
		n.Succeeded = a.Grant
	case "roll":
		err = n.TakeTurn(ctx, a)
	case "probe":
		n.probed = true
	case "repair":
		var manifest string
		manifest, err = successful(n.Call(ctx, http.MethodGet, "/node/v1/blobs/"+a.Revision, ""))
		if err == nil {
			n.Files[nodeDir+"manifest"] = manifest
		}
	}
	return a, err
}

// TakeTurn fetches what a turn changes, and has the next report give its outcome.
func (n *Node) TakeTurn(ctx context.Context, a Answer) error {
	fetch := func(digest string) (string, error) {
		return successful(n.Call(ctx, http.MethodGet, "/node/v1/blobs/"+digest, ""))
	}
	roll := "ticket\t" + sim.Field(a.Body, "ticket") + "\noutcome\t"
	if n.TurnFails != "" {
		n.roll = roll + "undone\nturn_failure\t" + n.TurnFails + "\n"
		return nil
	} else if a.Revision == "" { // it only drains
		n.roll = roll + "done\n"
		return nil
	}
	update, err := fetch(sim.Field(a.Body, "update"))
	for line := range strings.Lines(update) {
		if f := strings.Split(strings.TrimSpace(line), "\t"); err == nil && f[5] != "-" {
			n.Fetched[f[6]], err = fetch(f[5])
		}
	}
	if err == nil {
		n.Files[nodeDir+"manifest"], err = fetch(a.Revision)
		n.Files[nodeDir+"bin/version"] = cmp.Or(sim.Field(a.Body, "agent"), n.Files[nodeDir+"bin/version"])
		n.roll = roll + "done\n" + measurements("placed", update)
	}
	return err
}

// KeepReporting steps in the background, through any outage, until stop is called or the test ends. Until
// then, nothing else may use the node.
func (n *Node) KeepReporting(t testing.TB) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-tick {
			brief, end := context.WithTimeout(ctx, time.Second) // as if its long poll had ended
			_, _ = n.Step(brief)
			end()
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func (n *Node) collect(ctx context.Context, wanted string) error {
	for order := range strings.FieldsSeq(wanted) {
		part := strings.Split(order, ":")
		path := "/node/v1/outputs/" + part[0] + "?ticket=" + part[1]
		if _, err := successful(n.Call(ctx, http.MethodPost, path, n.Outputs[part[0]])); err != nil {
			return err
		}
	}
	return nil
}

// StepUntil steps until the server says that the node is at a stage.
func (n *Node) StepUntil(ctx context.Context, stage string) error {
	for {
		if a, err := n.Step(ctx); err != nil || a.Stage == stage {
			return err
		}
	}
}
