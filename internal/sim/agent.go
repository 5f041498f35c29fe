package sim

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const unknownActionPause = 10 // seconds

type node struct {
	credential string
	// Reports counts the reports that the server has accepted.
	Reports int
	// Stage is from the server's latest answer.
	Stage string

	turn      uint64
	has       map[string]bool // the digests of the contents that it has verified
	succeeded string
	passed    string
	probed    bool
	// agent is the version that it was given, and checked is the health check that it takes to pass.
	agent, checked string
	// pulses are those that it may send to pulseURL before its next report.
	pulses   []string
	pulseURL string
}

// Managed reports whether the machine was given an agent.
func (m *Machine) Managed() bool { return m.system.setting("query") != "" && !m.system.isInstaller() }

// hasUnit reports whether Ignition or a bundle gives the machine a systemd unit.
func (m *Machine) hasUnit(name string) bool {
	return m.system.files[name] != "" || m.system.files["/etc/systemd/system/"+name] != "" ||
		strings.Contains(m.system.files[nodeDir+"manifest"], "/"+name+"\n")
}

func (m *Machine) call(ctx context.Context, method, route, body string) (string, error) {
	m.system.roots.AppendCertsFromPEM([]byte(m.system.files[nodeDir+"ca.crt"]))
	answer, err := m.request(ctx, method, m.system.setting("url")+"/node/v1/"+route, body)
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

// ErrLostReport means that the server has forgotten a report that it had acknowledged.
var ErrLostReport = errors.New("a report was lost")

func (m *Machine) prepare() {
	m.credential, m.has = "Bearer "+m.system.setting("mac")+"/"+rand.Text()+rand.Text(), map[string]bool{}
	m.agent = strings.TrimSpace(m.system.files[nodeDir+"bin/version"])
	for path, content := range m.system.files {
		if digest, staged := strings.CutPrefix(path, nodeDir+"staged/"); staged {
			m.has[digest] = digestLike(digest, content) == digest
		}
		if strings.HasPrefix(path, nodeDir+"staged") || strings.HasPrefix(path, nodeDir+"bin/") {
			delete(m.system.files, path) // a fleet of them would fill the memory
		}
	}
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

// measurement returns a report's line for an entry that is in place, with its owner and group as
// both ids and names.
func measurement(entry []string) string {
	return strings.Join(slices.Concat([]string{"path"}, entry[:4], entry[2:]), "\t") + "\n"
}

// report claims only the files whose contents have arrived.
func (m *Machine) report() string {
	var text strings.Builder
	text.WriteString("can\tagain wait repair run watch stop probe join collect\n")
	fmt.Fprintf(&text, "agent\t%s\nos\tSimulated 1\nchecked\t%s\n", m.agent, m.checked)
	fmt.Fprintf(&text, "turn\t%d\nsucceeded\t%s\npassed\t%s\n", m.turn, m.succeeded, m.passed)
	if m.Reports == 0 {
		text.WriteString(m.facts())
	}
	if m.probed {
		text.WriteString("probed\tyes\n")
	}
	if m.Stage == "bootstrapped" || m.Stage == "ready" {
		return text.String()
	}
	laid := true
	for _, f := range m.entries() {
		if kind, digest := f[0], f[5]; digest != "-" && !m.has[digest] {
			laid = false
		} else if kind == "file" || kind == "directory" {
			text.WriteString(measurement(f))
		}
	}
	if laid {
		text.WriteString("laid\t" + digestLike("", m.system.files[nodeDir+"manifest"]) + "\n")
	}
	return text.String() + "measured\tyes\n"
}

func (m *Machine) fetchBlob(ctx context.Context, digest string) (string, error) {
	content, err := m.call(ctx, http.MethodGet, "blobs/"+digest, "")
	unchecked := m.Network.Unchecked != nil && m.Network.Unchecked(digest)
	if err == nil && !unchecked && digestLike(digest, content) != digest {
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

func (m *Machine) join(ctx context.Context, answer string) error {
	for output := range strings.FieldsSeq(Field(answer, "outputs")) {
		_, digest, _ := strings.Cut(output, "=")
		if _, err := m.fetchBlob(ctx, digest); err != nil {
			return err
		}
	}
	m.succeeded = Field(answer, "grant")
	m.did("joins")
	return nil
}

// collect makes up a new value for each output that is wanted.
func (m *Machine) collect(ctx context.Context, wanted string) error {
	for order := range strings.FieldsSeq(wanted) {
		name, rest, _ := strings.Cut(order, ":")
		ticket, _, _ := strings.Cut(rest, ":")
		value := "a stand-in for " + name + ": " + rand.Text() + "\n"
		if _, err := m.call(ctx, http.MethodPost, "outputs/"+name+"?ticket="+ticket, value); err != nil {
			return err
		}
		m.did("makes the output %s", name)
	}
	return nil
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
		// The lower half counts the reports that changed something. One that was not accepted must have been before.
		turn, err := strconv.ParseUint(Field(answer, "turn"), 10, 64)
		step := uint32(turn) - uint32(m.turn)
		if err != nil || m.Reports > 0 && step != 1 && (step != 0 || Field(answer, "stage") == "") {
			return 0, fmt.Errorf("%w: after turn %d the server gives %q", ErrLostReport, m.turn, Field(answer, "turn"))
		}
		m.turn = turn
		if stage := Field(answer, "stage"); stage != "" {
			m.Reports++
			m.passed, m.probed = Field(answer, "passed"), false
			m.checked, _, _ = strings.Cut(Field(answer, "check"), " ")
			if stage != m.Stage {
				m.Stage = stage
				m.did("%s", stage)
			}
		}
		if Field(answer, "prove") != "" && m.TPM != nil {
			if err := m.prove(ctx); err != nil {
				return 0, err
			}
		}
		switch Field(answer, "action") {
		case "wait":
			m.pulses, m.pulseURL = strings.Fields(Field(answer, "pulses")), Field(answer, "pulse_url")
			pause, _ = strconv.Atoi(cmp.Or(Field(answer, "pulse_every"), Field(answer, "pause")))
			return pause, nil
		case "repair":
			if err := m.repair(ctx, Field(answer, "revision")); err != nil {
				return 0, err
			}
		case "run":
			if unit := Field(answer, "unit"); !m.hasUnit(unit) {
				m.Notes = append(m.Notes, "neither its config nor its bundles have "+unit+", so the image or a script must")
			}
			m.succeeded = Field(answer, "grant")
			m.did("runs the bootstrap")
		case "join":
			if err := m.join(ctx, answer); err != nil {
				return 0, err
			}
		case "collect":
			if err := m.collect(ctx, Field(answer, "wanted")); err != nil {
				return 0, err
			}
		case "probe":
			m.probed = true
		case "again", "watch", "stop":
		default:
			return unknownActionPause, nil
		}
	}
}

// Pulse sends the next of the pulses that the server gave in its last answer. It returns false if the
// machine is to report instead.
func (m *Machine) Pulse(ctx context.Context) bool {
	if len(m.pulses) == 0 {
		return false
	}
	next := m.pulses[0]
	m.pulses = m.pulses[1:]
	_, err := m.request(ctx, http.MethodPost, m.pulseURL+"/"+next, "")
	return err == nil
}

// KeepPulses drops all but the first few, as if the machine had sent the others.
func (m *Machine) KeepPulses(n int) { m.pulses = m.pulses[:min(n, len(m.pulses))] }
