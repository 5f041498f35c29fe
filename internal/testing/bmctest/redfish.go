package bmctest

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
)

// Quirks are the ways in which real BMCs differ. What is slow lasts for a few requests, and not for a time.
type Quirks struct {
	// ETag is "required", "weak" (and it takes only the strong form), "empty" or "refused".
	ETag string
	// Settings is "holds" if only its settings object takes boot fields, "lacks" if that has none, and
	// "refuses" if it shows them and takes none.
	Settings string
	// NoSessionLeft refuses every login. SessionOnly takes no Basic authentication, and has one session.
	NoSessionLeft, SessionOnly bool
	// Resets are the types that it allows, by default On and ForceOff.
	Resets []string
	// SlowOff says PoweringOff for a while. ActsAndRefuses answers 409 to what it then does.
	SlowOff, ActsAndRefuses, RefusesOnAfterOff, StaysInPOST bool
	// IgnoresBoot takes a boot target and keeps none.
	NeedsMode, RefusesMode, IgnoresBoot bool
	// Vendor "Supermicro" forgets a mode that is left out, and has UsbCd. "Dell Inc." goes by Model and Firmware.
	Vendor, Model, Firmware string

	MediaUnderSystem, FirstSlotFails, InsertByPatch, RefusesInserted, NeedsProtocol bool
	// SlowEject goes on showing the image. PlainURL refuses one with a query, or that does not end in .iso.
	SlowEject, PlainURL bool
	// Systems is how many it has, if more than one. Its machine is the last.
	Systems int
}

// slowness is how many requests something slow lasts.
const slowness = 3

// Redfish is a BMC that speaks Redfish.
type Redfish struct {
	*Machine
	Quirks
	before func(request string) bool

	server *httptest.Server
	busy   sync.RWMutex // read-locked by each request

	mu       sync.Mutex
	password string
	session  string
	logins   struct{ refused, sessions int }
	boot     override
	version  int
	slots    [3]slot
	// These count down.
	poweringOff, cooling, inPOST int
}

type override struct {
	Target  string `json:"BootSourceOverrideTarget,omitempty"`
	Enabled string `json:"BootSourceOverrideEnabled,omitempty"`
	Mode    string `json:"BootSourceOverrideMode,omitempty"`
}

// object is a part of a resource. Its shape is the quirks' to decide.
type object map[string]any

func link(path string) object { return object{"@odata.id": path} }

// Cleaner is the part of testing.TB that a BMC needs.
type Cleaner interface{ Cleanup(func()) }

// NewRedfish serves a machine on loopback, or on the listener, until the test ends.
func NewRedfish(t Cleaner, m *Machine, quirks Quirks, on ...net.Listener) *Redfish {
	r := &Redfish{Machine: m, Quirks: quirks, password: Password, boot: override{"None", "Disabled", "UEFI"}}
	r.server = httptest.NewUnstartedServer(r.routes())
	r.server.Config.ErrorLog = log.New(io.Discard, "", 0) // a client that distrusts it is no news
	for _, listener := range on {
		_ = r.server.Listener.Close()
		r.server.Listener = listener
	}
	r.server.StartTLS()
	t.Cleanup(r.server.Close)
	return r
}

// URL returns that of its definition.
func (r *Redfish) URL() string { return "redfish://" + r.server.Listener.Addr().String() }

// Certificate returns its own, in DER.
func (r *Redfish) Certificate() []byte { return r.server.Certificate().Raw }

// Replace has it show another certificate. No client may be connected.
func (r *Redfish) Replace(certificate tls.Certificate) { r.server.TLS.Certificates[0] = certificate }

func (r *Redfish) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// SetPassword changes its account's.
func (r *Redfish) SetPassword(password string) { r.locked(func() { r.password = password }) }

// Intercept calls before with each request that has logged in, such as "POST Reset ForceOff" or "GET 1". That
// may block. If it returns false, the request is dropped.
func (r *Redfish) Intercept(before func(request string) bool) { r.locked(func() { r.before = before }) }

// AwaitIdle returns once the requests that have come are dealt with.
func (r *Redfish) AwaitIdle() {
	r.busy.Lock()
	defer r.busy.Unlock()
}

// Logins returns how many it has refused, and how many sessions are open.
func (r *Redfish) Logins() (refused, sessions int) {
	r.locked(func() { refused, sessions = r.logins.refused, r.logins.sessions })
	return refused, sessions
}

// Mode returns "UEFI" or "Legacy".
func (r *Redfish) Mode() (mode string) {
	r.locked(func() { mode = r.boot.Mode })
	return mode
}

// exchange is a request, with its body read.
type exchange struct {
	http.ResponseWriter
	*http.Request
	body []byte
}

func (x exchange) send(status int, body object) {
	x.ResponseWriter.Header().Set("Content-Type", "application/json")
	x.WriteHeader(status)
	_ = json.NewEncoder(x.ResponseWriter).Encode(body)
}

func (x exchange) refuse(status int, id, message string) {
	x.send(status, object{"error": object{"code": "Base.1.8.GeneralError", "message": "See ExtendedInfo.",
		"@Message.ExtendedInfo": []object{{"MessageId": id, "Message": message}}}})
}

func (x exchange) has(field string) bool { return strings.Contains(string(x.body), `"`+field+`"`) }

const (
	systemsPath  = "/redfish/v1/Systems"
	managerPath  = "/redfish/v1/Managers/1"
	sessionsPath = "/redfish/v1/SessionService/Sessions"
)

func (r *Redfish) systemPath() string { return fmt.Sprint(systemsPath, "/", max(1, r.Systems)) }

func (r *Redfish) routes() http.Handler {
	mux := http.NewServeMux()
	open := func(pattern string, handle func(exchange)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			handle(exchange{w, request, body})
		})
	}
	guarded := func(pattern string, handle func(exchange)) {
		open(pattern, func(x exchange) {
			r.busy.RLock()
			defer r.busy.RUnlock()
			if r.admit(x) {
				r.locked(func() { handle(x) })
			}
		})
	}
	open("GET /redfish/v1/{$}", func(x exchange) {
		x.send(http.StatusOK, object{"Systems": link(systemsPath), "Links": object{"Sessions": link(sessionsPath)}})
	})
	open("POST "+sessionsPath, func(x exchange) { r.locked(func() { r.logIn(x) }) })
	guarded("DELETE "+sessionsPath+"/1", func(exchange) { r.session, r.logins.sessions = "", 0 })
	guarded("GET "+systemsPath, func(x exchange) { x.send(http.StatusOK, collection(systemsPath, max(1, r.Systems))) })
	r.addSystem(guarded)
	r.addMedia(guarded)
	return mux
}

func collection(path string, size int) object {
	members := []object{}
	for i := range size {
		members = append(members, link(fmt.Sprint(path, "/", i+1)))
	}
	return object{"Members": members}
}

func (r *Redfish) logIn(x exchange) {
	var login struct{ UserName, Password string }
	switch _ = json.Unmarshal(x.body, &login); {
	case r.NoSessionLeft || r.session != "":
		x.refuse(http.StatusServiceUnavailable, "IDRAC.2.8.RAC0218", "The maximum number of user sessions is reached.")
	case login.UserName != Username || login.Password != r.password:
		r.logins.refused++
		x.refuse(http.StatusUnauthorized, "Base.1.8.NoValidSession", "Cannot log in with "+login.Password)
	default:
		r.session, r.logins.sessions = rand.Text(), 1
		x.ResponseWriter.Header().Set("X-Auth-Token", r.session)
		x.ResponseWriter.Header().Set("Location", sessionsPath+"/1")
		x.send(http.StatusCreated, object{})
	}
}

func (r *Redfish) admit(x exchange) (admitted bool) {
	var before func(string) bool
	r.locked(func() {
		user, password, _ := x.BasicAuth()
		before, admitted = r.before, !r.SessionOnly && user == Username && password == r.password ||
			r.session != "" && x.Request.Header.Get("X-Auth-Token") == r.session
		if !admitted && !r.SessionOnly {
			r.logins.refused++
			x.ResponseWriter.Header().Set("WWW-Authenticate", `Basic realm="BMC"`)
		}
	})
	if !admitted {
		x.refuse(http.StatusUnauthorized, "Base.1.8.NoValidSession", "There is no valid session.")
		return false
	}
	var reset struct{ ResetType string }
	_ = json.Unmarshal(x.body, &reset)
	name := x.URL.Path[strings.LastIndexAny(x.URL.Path, "/.")+1:]
	if before != nil && !before(strings.TrimSpace(x.Method+" "+name+" "+reset.ResetType)) {
		panic(http.ErrAbortHandler)
	}
	return true
}

// sendTagged sends a resource that may be patched.
func (r *Redfish) sendTagged(x exchange, body object) {
	etag := fmt.Sprintf(`"%d"`, r.version)
	if strings.Contains(x.Request.Header.Get("Accept-Encoding"), "gzip") {
		etag = fmt.Sprintf(`"%d-gzip"`, r.version)
	}
	if r.ETag != "" {
		x.ResponseWriter.Header().Set("ETag", cmp.Or(map[string]string{"weak": "W/" + etag, "empty": `""`}[r.ETag], etag))
	}
	x.send(http.StatusOK, body)
}

func (r *Redfish) checkETag(x exchange) (passed bool) {
	sent, has := x.Request.Header["If-Match"]
	switch {
	case r.ETag == "empty" && has:
		x.refuse(http.StatusBadRequest, "Base.1.8.HeaderInvalid", "If-Match is invalid.")
	case r.ETag == "refused" && has,
		(r.ETag == "required" || r.ETag == "weak") && (!has || sent[0] != fmt.Sprintf(`"%d"`, r.version)):
		x.refuse(http.StatusPreconditionFailed, "Base.1.8.PreconditionFailed", "The ETag does not match.")
	default:
		return true
	}
	return false
}
