package servertest

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/vincent-petithory/dataurl"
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

	// Turn is the number that the server last gave it.
	Turn uint64

	server    Endpoints
	transport *http.Transport
	probed    bool
}

// Answer is the server's reply to a report.
type Answer struct{ Action, Stage, Grant, Revision string }

// Node returns a machine that has not booted, and whose address is on loopback.
func (e Endpoints) Node(mac, address string) *Node {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(address)}}
	return &Node{
		MAC: mac, Files: Files{}, Credential: "Bearer " + mac + "/" + rand.Text() + rand.Text(), server: e,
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
	return n.merge(ctx, n.server.BootURL+"/ignition?mac="+n.MAC)
}

func (n *Node) fetch(ctx context.Context, source string) (string, error) {
	if !strings.HasPrefix(source, "data:") {
		return successful(exchange(ctx, n.transport, http.MethodGet, source, ""))
	}
	url, err := dataurl.DecodeString(source)
	if err != nil {
		return "", err
	}
	return string(url.Data), nil
}

func (n *Node) merge(ctx context.Context, source string) error {
	type resource struct{ Source string }
	var config struct {
		Ignition struct {
			Config struct{ Merge, Append []resource }
		}
		Storage struct {
			Files []struct {
				Path     string
				Contents resource
			}
		}
	}
	text, err := n.fetch(ctx, source)
	if err == nil {
		err = json.Unmarshal([]byte(text), &config)
	}
	for _, file := range config.Storage.Files {
		if err == nil && file.Contents.Source != "" {
			n.Files[file.Path], err = n.fetch(ctx, file.Contents.Source)
		}
		if err == nil && file.Path == nodeDir+"staged.tar" {
			err = n.unpack(n.Files[file.Path])
		}
	}
	for _, child := range append(config.Ignition.Config.Merge, config.Ignition.Config.Append...) {
		if err == nil {
			err = n.merge(ctx, child.Source)
		}
	}
	return err
}

// unpack stages the files of an archive, as the agent does.
func (n *Node) unpack(text string) error {
	archive := tar.NewReader(strings.NewReader(text))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return err
		}
		n.Files[nodeDir+"staged/"+header.Name] = string(content)
	}
}

// Enrol offers the node's key, with the ticket from its config.
func (n *Node) Enrol(ctx context.Context) error {
	_, err := successful(n.Call(ctx, http.MethodPost, "/node/v1/enrol", n.Files[nodeDir+"config"]))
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
	report := fmt.Sprintf("turn\t%d\nlaid\t%x\nsucceeded\t%s\nmeasured\tyes\n", n.Turn, sha256.Sum256([]byte(manifest)), n.Succeeded)
	report += "can\tagain wait repair run watch stop probe\n"
	if n.probed {
		report += "probed\tyes\n"
	}
	for line := range strings.Lines(manifest) {
		f := strings.Split(line, "\t") // kind mode owner group label digest path
		report += strings.Join([]string{"path", f[0], f[1], f[2], f[3], f[2], f[3], f[4], f[5], f[6]}, "\t")
	}
	return report + strings.Join(lines, "\n")
}

// Report sends NextReport. The server may hold its answer for a while.
func (n *Node) Report(ctx context.Context, lines ...string) (Answer, error) {
	body, err := successful(n.Call(ctx, http.MethodPost, "/node/v1/report", n.NextReport(lines...)))
	if err != nil {
		return Answer{}, err
	}
	var a Answer
	var turn string
	into := map[string]*string{"action": &a.Action, "stage": &a.Stage, "grant": &a.Grant, "revision": &a.Revision, "turn": &turn}
	for line := range strings.Lines(body) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), "\t"); into[name] != nil {
			*into[name] = value
		}
	}
	n.Turn, err = strconv.ParseUint(turn, 10, 64)
	return a, err
}

// Step reports, and then acts as if it had done what the answer asks.
func (n *Node) Step(ctx context.Context) (Answer, error) {
	a, err := n.Report(ctx)
	switch a.Action {
	case "run":
		n.Succeeded = a.Grant
	case "probe":
		n.probed = true
	case "repair":
		var manifest string
		if manifest, err = successful(n.Call(ctx, http.MethodGet, "/node/v1/blobs/"+a.Revision, "")); err == nil {
			n.Files[nodeDir+"manifest"] = manifest
		}
	}
	return a, err
}

// StepUntil steps until the server says that the node is at a stage.
func (n *Node) StepUntil(ctx context.Context, stage string) error {
	for {
		if a, err := n.Step(ctx); err != nil || a.Stage == stage {
			return err
		}
	}
}
