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

// A file that was meant to load must not be skipped silently. A skipped group is an error, because its
// machines would fall to a less specific one. Any other kind is a warning, because whatever refers to it
// has an error of its own.

const sniffBytes = 64 << 10

var (
	keyPattern = regexp.MustCompile(`(?m)(?:^|[{,])\s*["']?(\w+)["']?\s*[:=]`)
	kindOfKey  = map[string]definitions.Kind{
		"selector": definitions.KindGroup, "selectors": definitions.KindGroup, "profile": definitions.KindGroup,
		"boot": definitions.KindProfile, "ignition_id": definitions.KindProfile,
		"files": definitions.KindBundle, "directories": definitions.KindBundle,
		"members": definitions.KindBootstrap, "cidr": definitions.KindSubnet, "username": definitions.KindBMC,
	}
)

// sniff returns the kinds of definition whose fields a file seems to contain. A name alone
// cannot distinguish a group in node1 or node1.txt from a Makefile or notes.txt beside it.
func sniff(e entry) (kinds []definitions.Kind) {
	data, _ := e.read(sniffBytes)
	text, _ := cleanText(data)
	if strings.HasPrefix(text, "#!") {
		return nil
	}
	// A group is noticed even in an encoding that cleanText refuses, which may pad each letter with zeros.
	for _, match := range keyPattern.FindAllStringSubmatch(strings.ReplaceAll(text, "\x00", ""), -1) {
		if kind, ok := kindOfKey[strings.ToLower(match[1])]; ok {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// containsDefinitions reports whether anything below a folder is named like a definition, or is unreadable.
func containsDefinitions(dir entry) (found bool) {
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

// checkSkipped reports a skipped entry in a folder of definitions, if it seems meant to load.
func (l *loader) checkSkipped(kind definitions.Kind, e entry) {
	name := path.Base(e.name)
	_, named := definitionID(name)
	fault := definitions.Fault{Warning: kind != definitions.KindGroup}
	switch {
	case hidden(name) && named && !e.mode.IsDir():
		fault.Message = "is hidden, so it is not loaded; take the dot from its name, or add .disabled to it"
		// Matchbox loads these, so machines may depend on one. Hidden YAML is more
		// often a tool's settings, or a copy under way.
		fault.Warning = fault.Warning || extension(name) != ".json"
	case hidden(name), setAside(name):
	case e.mode.IsDir():
		if kind != definitions.KindBundle && containsDefinitions(e) {
			fault.Message = fmt.Sprintf("is a subfolder, so its files are not loaded; "+
				"move those that are to be served up into %s/, or add .disabled to its name", kind.Folder())
		}
	case e.err != nil:
		fault.Message = e.err.Error()
	case spelling.Nearest(extension(name), []string{".yaml", ".json"}) != "", slices.Contains(sniff(e), kind):
		fault.Message = fmt.Sprintf("looks like a %s, but its name keeps it from loading; "+
			"end the name in .yaml or .json, or add .disabled to it", kind)
	}
	if fault.Message != "" {
		l.report(e, fault)
	}
}

// checkNone warns of a NONE beside groups, because it would hide their accidental removal later.
func (l *loader) checkNone() {
	l.NoGroups = l.none != nil
	if l.NoGroups && l.Objects.Count(definitions.KindGroup) > 0 {
		l.report(*l.none, definitions.Fault{Warning: true,
			Message: "says that there are to be no groups, and there are some; remove it"})
	}
}

// misnamed returns the folder whose name this one nearly has.
func misnamed(e entry) (definitions.Kind, bool) {
	var names []string
	for _, kind := range definitions.Kinds() {
		names = append(names, kind.Folder())
	}
	if !e.mode.IsDir() || hidden(e.name) {
		return "", false
	}
	return kindIn(spelling.Nearest(e.name, names))
}

// checkUnknown checks the entries of the data directory that are not known folders. If alone
// is true, there is no known folder, and the directory is probably the wrong one.
func (l *loader) checkUnknown(unknown []entry, alone bool) {
	unknown = slices.DeleteFunc(unknown, func(e entry) bool {
		return e.name == assetsFolder || hidden(e.name) || setAside(e.name)
	})
	before := len(l.Faults)
	for _, e := range unknown {
		_, named := definitionID(e.name)
		if kind, near := misnamed(e); near {
			l.report(e, definitions.Fault{Warning: kind != definitions.KindGroup || !containsDefinitions(e),
				Message: fmt.Sprintf("is not read; if you meant %s/, rename it, and if not, add .disabled to its name",
					kind.Folder())})
		} else if named && !e.mode.IsDir() {
			if kinds := sniff(e); len(kinds) > 0 {
				l.report(e, definitions.Fault{Warning: !alone, Message: fmt.Sprintf(
					"looks like a %s, but is not loaded from here; move it into %[1]ss/, "+
						"or name the directory that contains that folder", kinds[0])})
			}
		}
	}
	if alone && len(unknown) > 0 && len(l.Faults) == before {
		l.report(l.root, definitions.Fault{Warning: true,
			Message: "has no groups/, profiles/ or other folder of definitions; check that this is the data directory"})
	}
}
