package profiles

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Role says which program fetches a URL.
type Role int

const (
	Kernel Role = iota
	// Initrd is also the root file system of a live system, which is fetched before any config.
	Initrd
	// Config is any other URL among the kernel's arguments.
	Config
)

// Fetch is a URL in a Boot that leads, or may lead, to the boot listener.
type Fetch struct {
	Role Role
	// Field is the part of the profile that has it.
	Field string
	// Path ends in Wildcard if the loader or the system chooses the rest of it.
	Path  string
	Query string
	// Host is the scheme and host as they are written, if nothing shows whether they are this server's.
	Host string
}

// Wildcard stands for the rest of a path.
const Wildcard = "*"

// Asset returns the path within the assets folder, if the fetch is of an asset or a folder of them.
func (f Fetch) Asset() (string, bool) { return strings.CutPrefix(f.Path, "/assets/") }

// configRoutes answer by group, so no other kind of server has them.
var configRoutes = []string{"/ignition", "/generic", "/cloud", "/metadata"}

// IsConfigRoute reports whether the fetch needs labels in its query.
func (f Fetch) IsConfigRoute() bool { return slices.Contains(configRoutes, f.Path) }

// Missing returns the message for an asset that is not there.
func (f Fetch) Missing() string {
	message := strings.TrimSuffix(f.Path, Wildcard) + " is not there; put it in the folder that --assets-path names " +
		"(the file itself, not a link to one outside)"
	if f.Host != "" {
		message += fmt.Sprintf(", unless %s is another server", f.Host)
	}
	return message
}

const (
	originPattern = `(\$\{[\w.-]+\}|https?://(?:\$\{[^}]*\}|[^/\s"'])+)`
	pathPattern   = `((?:\$\{[^}]*\}|[^\s"';,?#])*)(?:\?([^\s"']*))?`
)

var (
	urlInArg = regexp.MustCompile(`[=:,;"']` + originPattern + `(/)` + pathPattern)
	imageURL = regexp.MustCompile(`^` + originPattern + `?(/?)` + pathPattern + `$`)
	// templateAction also matches all that a condition or a loop may leave out.
	templateAction = regexp.MustCompile(`\{\{-? *(if|with|range)\b.*\}\}|\{\{.*?\}\}`)
	// elsewhere matches another protocol, or one of GRUB's devices.
	elsewhere = regexp.MustCompile(`^(\w+:|\()`)
)

// Fetches returns what a machine will ask this server for. bootURL may be empty if it is not known.
func (b *Boot) Fetches(bootURL string) []Fetch {
	var all []Fetch
	add := func(role Role, field string, match []string) {
		if match == nil || match[1] == "" && elsewhere.MatchString(match[3]) {
			return
		}
		all = append(all, Fetch{role, field, cleanPath(match[3]), match[4], match[1]})
	}
	b.eachImage(func(field, text string) {
		role := Initrd
		if field == "boot.kernel" {
			role = Kernel
		}
		if location := Location(text); location != "" {
			add(role, field, imageURL.FindStringSubmatch(location))
		}
	})
	args := b.arguments()
	for _, arg := range args {
		role := Config
		if name, _, _ := strings.Cut(arg, "="); name == "coreos.live.rootfs_url" || name == "root" {
			role = Initrd
		}
		for _, match := range urlInArg.FindAllStringSubmatch(arg, -1) {
			add(role, "boot.args", match)
			if strings.HasPrefix(arg, "coreos.inst.image_url=") && !args.isOn("coreos.inst.insecure") {
				match[3] += ".sig" // coreos-installer verifies the image
				add(role, "boot.args", match)
			}
		}
	}
	return ours(all, bootURL)
}

// FixedFetches returns those of a profile's fetches that no template has a part in.
func (p *Profile) FixedFetches() []Fetch {
	unknown := func(text string) string { return templateAction.ReplaceAllLiteralString(text, "\x00") }
	b := Boot{Kernel: unknown(p.Boot.Kernel), Args: []string{unknown(strings.Join(p.Boot.Args, " "))}}
	for _, initrd := range p.Boot.Initrd {
		b.Initrd = append(b.Initrd, unknown(initrd))
	}
	return slices.DeleteFunc(b.Fetches(""), func(f Fetch) bool { return strings.Contains(f.Host+f.Path, "\x00") })
}

func cleanPath(written string) string {
	written, _, variable := strings.Cut(written, "${")
	if unescaped, err := url.PathUnescape(written); err == nil {
		written = unescaped
	}
	if variable || strings.HasSuffix(written, "/") {
		written += Wildcard
	}
	return path.Clean("/" + written)
}

// ours drops the fetches from other servers. A host that is written out is this server if it serves
// a config route. If the profile shows no such host, any that has /assets/ may be this server.
func ours(all []Fetch, bootURL string) (fetches []Fetch) {
	own := map[string]bool{"": true, URLVariable: true, bootURL: true}
	named := false
	for _, f := range all {
		own[f.Host] = own[f.Host] || f.IsConfigRoute()
		named = named || own[f.Host] && f.Host != ""
	}
	for _, f := range all {
		_, isAsset := f.Asset()
		if own[f.Host] {
			f.Host = ""
		} else if named || !isAsset {
			continue
		}
		if f.Path != "/"+Wildcard && !slices.Contains(fetches, f) {
			fetches = append(fetches, f)
		}
	}
	return fetches
}

// arguments are the words of a kernel's command line.
type arguments []string

// arguments includes those that were written after the kernel's URL.
func (b *Boot) arguments() arguments {
	return slices.Concat(b.InlineArgs(), strings.Fields(strings.Join(b.Args, " ")))
}

// InlineArgs returns the arguments that were written after the kernel's URL.
func (b *Boot) InlineArgs() []string {
	words := strings.Fields(b.Kernel)
	return words[slices.Index(words, Location(b.Kernel))+1:]
}

// lookUp returns the last value of any of the names, as the programs that read them do.
func (a arguments) lookUp(names ...string) (value string, found bool) {
	for _, word := range slices.Backward(a) {
		if name, value, _ := strings.Cut(strings.Trim(word, `"`), "="); slices.Contains(names, name) {
			return strings.Trim(value, `"`), true
		}
	}
	return "", false
}

func (a arguments) has(names ...string) bool {
	_, found := a.lookUp(names...)
	return found
}

func (a arguments) value(names ...string) string {
	value, _ := a.lookUp(names...)
	return value
}

// isOn reads a flag as Flatcar and coreos-installer do.
func (a arguments) isOn(names ...string) bool {
	value, found := a.lookUp(names...)
	return found && value != "0" && value != "no" && value != "off"
}

func (a arguments) hasPrefix(prefix string) bool {
	return slices.ContainsFunc(a, func(word string) bool { return strings.HasPrefix(word, prefix) })
}
