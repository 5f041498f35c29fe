package ignition

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-semver/semver"
	spec3 "github.com/coreos/ignition/v2/config"
	spec2 "github.com/flatcar/ignition/config/v2_4"
	report2 "github.com/flatcar/ignition/config/validate/report"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// config is a user's Ignition config. Its bytes are kept, because the
// parsers always convert it to their own latest version.
type config struct {
	raw     []byte
	version semver.Version
	// replaces is true if it hands over to another config, which drops all else in it.
	replaces bool
	// mayProxy is true if it names a proxy, or takes in a config that could.
	mayProxy bool
	// timesOut is true if it limits the time of a fetch, with its retries.
	timesOut bool
	// filesOnly is true if it has work for no stage of Ignition but the files stage.
	filesOnly bool
	// clashes are the conflicts with our own files and units.
	clashes []Fault
	// warnings are Butane's or Ignition's, and local is what Butane read.
	warnings []Fault
	local    localReads
	// asInstaller is computed only if the config is an installer's.
	asInstaller func() *findings
}

// outline is the part of a config, of any version, that we need to read.
type outline struct {
	Ignition struct {
		Version string
		Config  struct {
			Merge, Append []reference
			Replace       *struct{ Source *string }
		}
		Proxy    struct{ HTTPProxy, HTTPSProxy string }
		Timeouts struct{ HTTPTotal int }
	}
	KernelArguments struct{ ShouldExist, ShouldNotExist []string }
	Storage         struct {
		Files, Directories, Links      []struct{ Path string }
		Disks, Raid, Luks, Filesystems []struct{}
	}
	Systemd struct {
		Units []struct {
			Name                  string
			Contents              *string
			Mask, Enabled, Enable *bool
		}
	}
}

func parseConfig(raw []byte, unchecked bool) (*config, []Fault) {
	if len(bytes.TrimSpace(raw)) == 0 {
		return nil, faultf("is empty; write an Ignition config in JSON")
	}
	var o outline
	if err := json.Unmarshal(raw, &o); err != nil {
		fault := Fault{Message: "is not an Ignition config in JSON: " + err.Error()}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			fault.Line = 1 + bytes.Count(raw[:syntax.Offset], []byte("\n"))
		}
		return nil, []Fault{fault}
	}
	version, err := semver.NewVersion(o.Ignition.Version)
	if err != nil || version.Major != 2 && version.Major != 3 {
		return nil, []Fault{{Field: "ignition.version", Message: fmt.Sprintf("%q is not a spec version; "+
			"write one from 2.0.0 to 2.4.0, or from 3.0.0 to 3.6.0", o.Ignition.Version)}}
	}
	replace := o.Ignition.Config.Replace
	c := &config{raw: raw, version: *version, replaces: replace != nil && replace.Source != nil, clashes: o.clashes()}
	nests := c.replaces || len(o.Ignition.Config.Merge)+len(o.Ignition.Config.Append) > 0
	// A spec 2 client may be too old to read our noProxy, and then it can read no proxy either.
	c.mayProxy = o.Ignition.Proxy.HTTPProxy+o.Ignition.Proxy.HTTPSProxy != "" || nests && !version.LessThan(firstWithProxy(2))
	c.timesOut = o.Ignition.Timeouts.HTTPTotal > 0
	s, args := o.Storage, o.KernelArguments
	c.filesOnly = !nests &&
		len(s.Disks)+len(s.Raid)+len(s.Luks)+len(s.Filesystems)+len(args.ShouldExist)+len(args.ShouldNotExist) == 0
	c.asInstaller = sync.OnceValue(func() *findings { return examine(raw) })
	if !unchecked {
		var faults []Fault
		if faults, c.warnings = split(validate(raw, version)); faults != nil {
			return nil, faults
		}
	}
	c.warnings = append(c.warnings, o.brokenChildren()...)
	return c, nil
}

// brokenChildren warns of each inline config that is merged and is no config. Butane and Ignition's
// validator pass it, and then Ignition fails on the machine.
func (o *outline) brokenChildren() (warnings []Fault) {
	for i, child := range slices.Concat(o.Ignition.Config.Merge, o.Ignition.Config.Append) {
		var inner struct{ Ignition struct{ Version string } }
		if !strings.HasPrefix(child.Source, "data:") {
			continue
		}
		if json.Unmarshal(child.inline(), &inner) != nil || inner.Ignition.Version == "" {
			warnings = append(warnings, Fault{Field: fmt.Sprintf("ignition.config.merge.%d", i), Warning: true,
				Message: "is not an Ignition config in JSON, so Ignition will fail; if it is Butane, translate it first"})
		}
	}
	return warnings
}

func validate(raw []byte, version *semver.Version) (faults []Fault) {
	var err error
	if version.Major == 3 {
		_, report, parseErr := spec3.Parse(raw)
		faults, err = reported(report, newestSpec), parseErr
	} else {
		_, report, parseErr := spec2.Parse(raw)
		err = parseErr
		for _, e := range report.Entries {
			fatal := e.Kind == report2.EntryError || strings.Contains(e.Message, "unrecognized key")
			faults = append(faults, Fault{Line: e.Line, Message: e.Message, Warning: !fatal})
		}
	}
	if fatal, _ := split(faults); err != nil && fatal == nil {
		return []Fault{{Field: "ignition.version", Message: fmt.Sprintf("%s: %v", version, err)}}
	}
	return faults
}

// clashes finds what would conflict with our entries. Ignition merges two that have
// one path or name field by field, and rejects a link above a file.
func (o *outline) clashes() (faults []Fault) {
	check := func(field string, nodes []struct{ Path string }, blocks bool) {
		for i, node := range nodes {
			above := strings.HasPrefix(assets.NodeDir, node.Path+"/") || strings.HasPrefix(unitDir+"/", node.Path+"/")
			if assets.Reserved(node.Path) || blocks && above {
				faults = append(faults, Fault{Field: fmt.Sprintf("storage.%s.%d.path", field, i),
					Message: fmt.Sprintf("%s is in the way of Pilotlight's own files; choose another path", node.Path)})
			}
		}
	}
	check("files", o.Storage.Files, true)
	check("links", o.Storage.Links, true)
	check("directories", o.Storage.Directories, false)
	for i, unit := range o.Systemd.Units {
		defined := unit.Contents != nil || cmp.Or(unit.Mask, unit.Enabled, unit.Enable) != nil
		if defined && strings.HasPrefix(unit.Name, "pilotlight-") {
			faults = append(faults, Fault{Field: fmt.Sprintf("systemd.units.%d.name", i),
				Message: "names that begin with pilotlight- are reserved; rename the unit, or give it drop-ins only"})
		}
	}
	return faults
}

// with returns the config with one more entry, which merges the child. Every
// other value is carried over as it was written. readsSpec3 is false if the client is known not to.
func (c *config) with(child []byte, readsSpec3 bool) ([]byte, error) {
	add := func(theirs ...json.RawMessage) []json.RawMessage {
		entries := append(theirs, entryFor(dataURL(child)))
		if c.version.Major == 3 || len(entries) == 1 || !readsSpec3 {
			return entries
		}
		// Flatcar LTS 4081 translates spec 2, and gives all of a list's entries the source of the last.
		// So they go in a config that needs no translation.
		var list wireConfig
		list.Ignition.Version = "3.1.0" // the first with all of spec 2's fields in an entry
		list.Ignition.Config.Merge = entries
		text, _ := marshal(list) // each entry is JSON that has been read or made here
		return []json.RawMessage{entryFor(dataURL(text))}
	}
	if c.replaces {
		// A parent of the same version merges the user's config, then ours.
		var parent wireConfig
		parent.Ignition.Version = c.version.String()
		parent.Ignition.merges(c.version, add(entryFor(dataURL(c.raw)))...)
		return marshal(parent)
	}
	return edit(c.raw, []string{"ignition", "config", mergeKey(c.version)}, func(old json.RawMessage) ([]byte, error) {
		var theirs []json.RawMessage
		if err := json.Unmarshal(old, &theirs); err != nil {
			return nil, err
		}
		return marshal(add(theirs...))
	})
}

// edit replaces the value at a path of keys, creating the objects on the way. A missing value is null.
func edit(raw json.RawMessage, path []string, change func(json.RawMessage) ([]byte, error)) ([]byte, error) {
	if len(path) == 0 {
		return change(raw)
	}
	object := map[string]json.RawMessage{}
	if string(raw) != "null" {
		if err := json.Unmarshal(raw, &object); err != nil {
			return nil, err
		}
	}
	key, value := path[0], json.RawMessage("null")
	for written := range object {
		if strings.EqualFold(written, key) { // as Ignition reads keys
			key, value = written, object[written]
		}
	}
	var err error
	if object[key], err = edit(value, path[1:], change); err != nil {
		return nil, err
	}
	return marshal(object)
}
