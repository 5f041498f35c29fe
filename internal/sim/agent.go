package sim

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// unknownActionPause is the agent's back-off, in seconds.
const unknownActionPause = 10

// node is the state of the agent.
type node struct {
	credential string
	// Reports counts those that the server has accepted.
	Reports int
	// Stage is the one that the server last gave.
	Stage string

	turn      int
	has       map[string]bool // the digests of the contents that it has verified
	succeeded string
	passed    string
	probed    bool
}

// Managed reports whether the machine was given an agent.
func (m *Machine) Managed() bool { return m.system.setting("query") != "" && !m.system.isInstaller() }

// hasUnit reports whether Ignition or a bundle gives the machine a systemd unit.
func (m *Machine) hasUnit(name string) bool {
	return m.system.files[name] != "" || m.system.files["/etc/systemd/system/"+name] != "" || strings.Contains(m.system.files[nodeDir+"manifest"], "/"+name+"\n")
}

func (m *Machine) call(ctx context.Context, method, route, body string) (string, error) {
	m.system.roots.AppendCertsFromPEM([]byte(m.system.files[nodeDir+"ca.crt"]))
	answer, err := m.request(ctx, method, m.system.setting("url")+"/node/v1/"+route, body, "Authorization", m.credential)
	return string(answer), err
}

func digestLike(digest, content string) string {
	if len(digest) == 2*sha512.Size {
		return fmt.Sprintf("%x", sha512.Sum512([]byte(content)))
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
}

// Succeeded reports whether the machine has run a bootstrap, as its reports then say.
func (m *Machine) Succeeded() bool { return m.succeeded != "" }

// ErrLostReport means that the server has forgotten one that it had acknowledged.
var ErrLostReport = errors.New("a report was lost")

func (m *Machine) prepare() {
	m.credential, m.has = "Bearer "+m.system.setting("mac")+"/"+rand.Text()+rand.Text(), map[string]bool{}
	for archive := tar.NewReader(strings.NewReader(m.system.files[nodeDir+"staged.tar"])); ; {
		header, err := archive.Next()
		if err != nil {
			break // what is missing is fetched
		}
		content, _ := io.ReadAll(archive)
		m.has[header.Name] = digestLike(header.Name, string(content)) == header.Name
	}
	for path, content := range m.system.files {
		if digest, staged := strings.CutPrefix(path, nodeDir+"staged/"); staged {
			m.has[digest] = digestLike(digest, content) == digest
		}
		if strings.HasPrefix(path, nodeDir+"staged") || strings.HasPrefix(path, nodeDir+"bin/") {
			delete(m.system.files, path) // a fleet of them would fill the memory
		}
	}
}

func (m *Machine) enrol(ctx context.Context) error {
	_, err := m.call(ctx, http.MethodPost, "enrol", "ticket\t"+m.system.setting("ticket")+"\nquery\t"+m.system.setting("query")+"\n")
	return err
}

// entries returns the manifest's lines: kind, mode, owner, group, label, digest and path.
func (m *Machine) entries() (entries [][]string) {
	for line := range strings.Lines(m.system.files[nodeDir+"manifest"]) {
		if f := strings.Split(strings.TrimSuffix(line, "\n"), "\t"); len(f) == 7 {
			entries = append(entries, f)
		}
	}
	return entries
}

// report claims only the files whose contents have arrived.
func (m *Machine) report() string {
	var text strings.Builder
	text.WriteString("can\tagain wait repair run watch stop probe\n")
	fmt.Fprintf(&text, "turn\t%d\nsucceeded\t%s\npassed\t%s\n", m.turn, m.succeeded, m.passed)
	if m.probed {
		text.WriteString("probed\tyes\n")
	}
	if m.Stage == "bootstrapped" || m.Stage == "ready" {
		return text.String()
	}
	laid := true
	for _, f := range m.entries() {
		kind, mode, owner, group, label, digest, path := f[0], f[1], f[2], f[3], f[4], f[5], f[6]
		if digest != "-" && !m.has[digest] {
			laid = false
		} else if kind == "file" || kind == "directory" {
			text.WriteString(strings.Join([]string{"path", kind, mode, owner, group, owner, group, label, digest, path}, "\t") + "\n")
		}
	}
	if laid {
		text.WriteString("laid\t" + digestLike("", m.system.files[nodeDir+"manifest"]) + "\n")
	}
	return text.String() + "measured\tyes\n"
}

func (m *Machine) fetchBlob(ctx context.Context, digest string) (string, error) {
	content, err := m.call(ctx, http.MethodGet, "blobs/"+digest, "")
	if unchecked := m.Network.Unchecked; err == nil && digestLike(digest, content) != digest && (unchecked == nil || !unchecked(digest)) {
		err = fmt.Errorf("the file with the digest %s arrived with other contents", digest)
	}
	m.has[digest] = err == nil
	return content, err
}

func (m *Machine) repair(ctx context.Context, revision string) (err error) {
	before := len(m.has)
	if !m.has[revision] {
		m.system.files[nodeDir+"manifest"], err = m.fetchBlob(ctx, revision)
	}
	for _, f := range m.entries() {
		if err == nil && f[5] != "-" && !m.has[f[5]] {
			_, err = m.fetchBlob(ctx, f[5])
		}
	}
	if err == nil && len(m.has) == before {
		err = errors.New("it has all its files, and is still told to repair them")
	}
	return err
}

// Advance is the agent. It reports, and acts as if it had done what it is told, until
// it is ready or is told to wait. It returns the seconds for which it is to pause.
func (m *Machine) Advance(ctx context.Context) (pause int, _ error) {
	if m.credential == "" {
		m.prepare()
	}
	if m.Stage == "" {
		if err := m.enrol(ctx); err != nil {
			return 0, err
		}
		m.Stage = "enrolled"
		m.did("enrolled")
	}
	for {
		answer, err := m.call(ctx, http.MethodPost, "report", m.report())
		if err != nil {
			return 0, err
		}
		turn, err := strconv.Atoi(field(answer, "turn"))
		if err != nil || turn != m.turn+1 && m.Reports > 0 {
			return 0, fmt.Errorf("%w: after turn %d the server gives %q", ErrLostReport, m.turn, field(answer, "turn"))
		}
		m.turn = turn
		if stage := field(answer, "stage"); stage != "" {
			m.Reports++
			m.passed, m.probed = field(answer, "passed"), false
			if stage != m.Stage {
				m.Stage = stage
				m.did("%s", stage)
			}
		}
		switch field(answer, "action") {
		case "wait":
			pause, _ = strconv.Atoi(field(answer, "pause"))
			return pause, nil
		case "repair":
			if err := m.repair(ctx, field(answer, "revision")); err != nil {
				return 0, err
			}
		case "run":
			if unit := field(answer, "unit"); !m.hasUnit(unit) {
				m.Notes = append(m.Notes, "neither its config nor its bundles have "+unit+", so the image or a script must")
			}
			m.succeeded = field(answer, "grant")
			m.did("runs the bootstrap")
		case "probe":
			m.probed = true
		case "again", "watch", "stop":
		default:
			return unknownActionPause, nil
		}
	}
}
