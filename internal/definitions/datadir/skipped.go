package datadir

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

// What is not loaded must not pass in silence if it was meant to be. A skipped
// group is a fault, as its machines would fall to a less specific one. Any other
// kind is a warning, as whatever refers to it has a fault of its own.

const sniffBytes = 64 << 10

var tellingKey = regexp.MustCompile(`(?im)(?:^|[{,])\s*["']?(selectors?|profile|boot|ignition_id|files|directories|members)["']?\s*[:=]`)

// sniff returns the kinds of definition whose fields a file seems to hold.
func sniff(e entry) (kinds []definitions.Kind) {
	data, _ := e.read(sniffBytes)
	text, _ := cleanText(data)
	if strings.HasPrefix(text, "#!") {
		return nil
	}
	for _, match := range tellingKey.FindAllStringSubmatch(text, -1) {
		switch strings.ToLower(match[1]) {
		case "boot", "ignition_id":
			kinds = append(kinds, definitions.KindProfile)
		case "files", "directories":
			kinds = append(kinds, definitions.KindBundle)
		case "members":
			kinds = append(kinds, definitions.KindBootstrap)
		default:
			kinds = append(kinds, definitions.KindGroup)
		}
	}
	return kinds
}

// holdsDefinitions reports whether anything below a folder is named like one.
func holdsDefinitions(dir entry) (found bool) {
	dir.walk(func(e entry) bool {
		name := path.Base(e.name)
		if hidden(name) || setAside(name) {
			return false
		}
		_, named := definitionID(name)
		found = found || named && !e.mode.IsDir() || e.err != nil
		return !found
	})
	return found
}

// judgeSkipped looks at what is in a folder of definitions and is not one.
func (l *loader) judgeSkipped(f folder, e entry) {
	name := path.Base(e.name)
	_, named := definitionID(name)
	fault := definitions.Fault{Warning: f.kind != definitions.KindGroup}
	switch {
	case hidden(name) && named && !e.mode.IsDir():
		fault.Message = "is hidden, so it is not loaded; take the dot from its name, or add .disabled to it"
		// Matchbox loads these, so machines may depend on one. Hidden YAML is more
		// often a tool's settings, or a copy under way.
		fault.Warning = fault.Warning || extension(name) != ".json"
	case hidden(name), setAside(name):
	case e.mode.IsDir():
		if f.kind != definitions.KindBundle && holdsDefinitions(e) {
			fault.Message = fmt.Sprintf("is a subfolder, so its files are not loaded; move those that are to be served up into %s/, or add .disabled to its name", f.name)
		}
	case e.err != nil:
		fault.Message = e.err.Error()
	case spelling.Nearest(extension(name), []string{".yaml", ".json"}) != "", slices.Contains(sniff(e), f.kind):
		fault.Message = fmt.Sprintf("looks like a %s, but its name keeps it from loading; end the name in .yaml or .json, or add .disabled to it", f.kind)
	}
	if fault.Message != "" {
		l.report(e, fault)
	}
}

// judgeNone has the operator remove a NONE that no longer holds, as it would excuse a later accident.
func (l *loader) judgeNone() {
	l.NoGroups = l.none != nil
	if l.NoGroups && len(l.Groups) > 0 {
		l.report(*l.none, definitions.Fault{Warning: true, Message: "says that there are to be no groups, and there are some; remove it"})
	}
}

// misnamed returns the folder whose name this one nearly has.
func misnamed(e entry) (folder, bool) {
	var names []string
	for _, f := range folders() {
		names = append(names, f.name)
	}
	if !e.mode.IsDir() || hidden(e.name) {
		return folder{}, false
	}
	return folderNamed(spelling.Nearest(e.name, names))
}

// judgeStrangers looks at what is in the data directory beside the known
// folders. If it is alone there, the path is probably the wrong one.
func (l *loader) judgeStrangers(strangers []entry, alone bool) {
	strangers = slices.DeleteFunc(strangers, func(e entry) bool {
		return e.name == assetsFolder || hidden(e.name) || setAside(e.name)
	})
	before := len(l.Faults)
	for _, e := range strangers {
		_, named := definitionID(e.name)
		if f, near := misnamed(e); near {
			l.report(e, definitions.Fault{Warning: f.kind != definitions.KindGroup || !holdsDefinitions(e),
				Message: fmt.Sprintf("is not read; if you meant %s/, rename it, and if not, add .disabled to its name", f.name)})
		} else if named && !e.mode.IsDir() {
			if kinds := sniff(e); len(kinds) > 0 {
				l.report(e, definitions.Fault{Warning: !alone,
					Message: fmt.Sprintf("looks like a %s, but is not loaded from here; move it into %[1]ss/, or name the directory that holds that folder", kinds[0])})
			}
		}
	}
	if alone && len(strangers) > 0 && len(l.Faults) == before {
		l.report(l.root, definitions.Fault{Warning: true,
			Message: "has no groups/, profiles/ or other folder of definitions; check that this is the data directory"})
	}
}
