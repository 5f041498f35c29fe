// Package ignition makes the configs that machines get: the user's own, from a
// Butane template or raw Ignition, and the fragment that Pilotlight merges into
// it, with the node's scripts and units. It runs every other template too.
package ignition

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

const (
	cachedTemplates = 256
	cachedConfigs   = 2048
	maxCachedBytes  = 64 << 10
)

// Renderer makes configs. What it caches is keyed by content, so an edit is
// served at once. It is safe for concurrent use.
type Renderer struct {
	templates *lru.Cache[string, *parsed]
	configs   *lru.Cache[configKey, *config]
	// translating bounds memory: a large config takes hundreds of megabytes.
	translating chan struct{}
}

type configKey struct {
	digest         [sha256.Size]byte
	raw, unchecked bool
	// template has its own local files, and its own lines.
	template string
}

// NewRenderer returns a Renderer with empty caches.
func NewRenderer() *Renderer {
	// New fails only for a size below one.
	templates, _ := lru.New[string, *parsed](cachedTemplates)
	configs, _ := lru.New[configKey, *config](cachedConfigs)
	return &Renderer{templates, configs, make(chan struct{}, runtime.GOMAXPROCS(0))}
}

// Request is one machine's request for a config.
type Request struct {
	Plan *lifecycle.Plan
	// Template is the text to run: for Render, that of the profile's ignition_id.
	Template string
	// Include returns another template of the same folder. It may be nil.
	Include func(name string) (text string, found bool)
	// Local returns the file or the folder that Butane reads under a clean path. It may be nil.
	Local func(name string) definitions.LocalFiles
	// BootCommands is what the function boot_commands gives.
	BootCommands string
	// Labels are RawQuery as groups.ParseLabels reads it, with an alias replaced by the primary address.
	Labels   groups.Labels
	RawQuery string
	Server   Server
	// Static is nil unless the machine has booted from media that has its address.
	Static *addressing.Static
	// OnlySpec2 is true if the client has said that it reads no later spec.
	OnlySpec2 bool
	// HideContents puts a note in place of each bundle file's contents.
	HideContents bool
}

func (req Request) include(name string) (string, bool) {
	if req.Include == nil {
		return "", false
	}
	return req.Include(name)
}

// Config is a config as it is served.
type Config struct {
	JSON []byte
	// Version is its spec version, which a client must know.
	Version semver.Version
	// Sealed is true if it points to a sealed config.
	Sealed bool
	// Wipes says how an installer's config may destroy what is on the disks, before its guard has run.
	Wipes string
	// FilesOnly is true if it has work for no stage of Ignition but the files stage.
	FilesOnly bool
}

// Render returns what /ignition serves. If the template is invalid, the error is an *Error.
func (r *Renderer) Render(req Request) (Config, error) {
	plan := req.Plan
	if plan.Profile.IgnitionID == "" && !plan.Managed() && !plan.Profile.ConfiguresInstaller() {
		return Config{}, fmt.Errorf("profile %q has no ignition_id; give it one", plan.Profile.ID)
	}
	user, faults := r.user(req)
	if faults != nil {
		return Config{}, &Error{"ignition/" + plan.Profile.IgnitionID, faults}
	}
	out := Config{JSON: user.raw, Version: user.version, FilesOnly: user.filesOnly}
	var ours *fragment
	switch policy := plan.Group.Policy(); {
	case plan.Profile.ConfiguresInstaller():
		if req.Labels.MAC() == "" {
			return Config{}, errors.New("an installer must say which machine it is; " +
				"add mac=${mac:hexhyp} to the query of its config's URL")
		}
		found := user.asInstaller()
		if faults := found.checkInstaller(plan.Profile.Installer); faults != nil {
			return Config{}, &Error{"ignition/" + plan.Profile.IgnitionID, faults}
		}
		ours, out.Wipes = installerFragment(req), found.wipes
		for _, unit := range found.preparations(plan.Profile.Installer) {
			ours.addDropIn(unit, "guarded.conf")
		}
		ours.authority = req.Server.Authority
		ours.addMark(req, firstFile, lifecycle.Writing)
		ours.addMark(req, lastFolder+"mark", lifecycle.Written)
	case !plan.Managed() && req.Static == nil:
		return out, nil
	case !plan.Managed():
		ours = &fragment{}
		ours.addStatic(req.Static)
	case policy == groups.ReleaseOnce, policy == groups.ReleaseApproved, policy == groups.ReleaseAlways,
		policy == groups.ReleaseTPM:
		ours, out.Sealed = pointerFragment(req.Server, user.version.Major, req.Labels), true
		ours.addStatic(req.Static)
	default:
		return Config{}, fmt.Errorf("group %q has the unknown release policy %q", plan.Group.ID, policy)
	}
	if len(user.clashes) > 0 {
		return Config{}, &Error{"ignition/" + plan.Profile.IgnitionID, user.clashes}
	}
	if user.mayProxy {
		ours.noProxy = req.Server.hosts()
	}
	child, err := ours.encode(user.version.Major)
	if err == nil {
		out.JSON, err = user.with(child, !req.OnlySpec2)
	}
	return out, err
}

// deferPair in the query of /ignition asks for the Deferred config.
const deferPair = "pilotlight=defer"

// Defers reports whether the request is an installer's, for a config that is to be fetched at the first boot.
func (req Request) Defers() bool { return slices.Contains(strings.Split(req.RawQuery, "&"), deferPair) }

// Deferred returns a config that only has Ignition fetch the given one. Once an installer has
// written it to the disk, a fault can be corrected without another install.
func Deferred(req Request, config Config) ([]byte, error) {
	if req.Plan.Profile.ConfiguresInstaller() {
		labels := maps.Clone(req.Labels)
		delete(labels, "pilotlight")
		return nil, fmt.Errorf("its installer asked for the installed system's config, and group %q gives it the "+
			"installer's own; add a group that selects the labels which it asked with: {%s}",
			req.Plan.Group.ID, labels)
	}
	pairs := slices.DeleteFunc(strings.Split(req.RawQuery, "&"), func(pair string) bool { return pair == deferPair })
	var c wireConfig
	c.Ignition.Version = semver.Version{Major: config.Version.Major}.String()
	c.Ignition.Config.Replace = source{req.Server.BootURL + "/ignition?" + strings.Join(pairs, "&")}
	return marshal(c)
}

func isRaw(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == ".ign" || extension == ".ignition"
}

// source returns the profile's raw Ignition, or its Butane with the template run.
func (r *Renderer) source(req Request) ([]byte, []Fault) {
	if isRaw(req.Plan.Profile.IgnitionID) {
		return []byte(strings.TrimPrefix(req.Template, "\ufeff")), nil
	}
	return r.executeSafely(req, (*standIns).sameYAML)
}

var emptyConfig, _ = parseConfig([]byte(`{"ignition":{"version":"3.0.0"}}`), true) // cannot fail

// user returns the config as the user wrote it.
func (r *Renderer) user(req Request) (*config, []Fault) {
	profile := req.Plan.Profile
	if profile.IgnitionID == "" {
		return emptyConfig, nil
	}
	source, faults := r.source(req)
	if faults != nil {
		return nil, faults
	}
	key := configKey{sha256.Sum256(source), isRaw(profile.IgnitionID), profile.IgnitionUnchecked, profile.IgnitionID}
	if c, cached := r.configs.Get(key); cached && c.local.current(req) {
		if cap(source) <= maxCachedBytes {
			spareOutputs.Put(&source)
		}
		return c, nil
	}
	c, faults := r.compile(req, source, key)
	if faults != nil {
		return nil, inTemplate(faults, source, req.Template)
	}
	c.warnings = inTemplate(c.warnings, source, req.Template)
	if len(c.raw) <= maxCachedBytes {
		r.configs.Add(key, c)
	}
	return c, nil
}

// inTemplate says so if the lines of faults in a template's output are not those of the template.
func inTemplate(faults []Fault, output []byte, template string) []Fault {
	if len(faults) > 0 && bytes.Count(output, []byte("\n")) != strings.Count(template, "\n") {
		for i := range faults {
			faults[i].Message += " (lines are counted after the template has run)"
		}
	}
	return faults
}

func (r *Renderer) compile(req Request, source []byte, key configKey) (c *config, faults []Fault) {
	r.translating <- struct{}{}
	defer func() {
		<-r.translating
		// Neither library promises to survive any input, and a reload must.
		if p := recover(); p != nil {
			c, faults = nil, faultf("cannot be parsed: %v", p)
		}
	}()
	if key.raw {
		return parseConfig(source, key.unchecked)
	}
	if faults := checkAliases(source); faults != nil {
		return nil, faults
	}
	reads := readLocal(req, source)
	raw, faults, warnings := translate(source, reads)
	if faults == nil {
		c, faults = parseConfig(raw, true) // Butane has validated it
	}
	if faults == nil {
		c.warnings, c.local = append(warnings, c.warnings...), reads
	}
	return c, faults
}
