package definitions

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// A plan's origin is a digest of its sources, and not of what they render: that depends on the request, and
// costs too much for a whole fleet. Records keep these digests, so the way they are made must not change.

// source is the part of an origin that all of a profile's groups share.
type source struct {
	digest [sha256.Size]byte
	// words are those in its templates' actions. readsAll is true if one takes the whole of the metadata.
	words    map[string]bool
	readsAll bool
}

var (
	nameLike   = regexp.MustCompile(`[\pL\pN_./-]+`)
	quoted     = regexp.MustCompile(`"[^"]+"`)
	identifier = regexp.MustCompile(`[\pL\pN_]+`)
	wholeData  = regexp.MustCompile(`(toJson|toYaml|range|:=)\s+[.$]\s*(-?\n|[|)])|[.$]\s*\|\s*to(Json|Yaml)`)
)

// Origin returns digests of what a plan's machines boot, and of the config that they get.
func (s *Snapshot) Origin(plan *lifecycle.Plan) lifecycle.Origin {
	cached, found := s.sources.Load(plan.Profile)
	if !found {
		cached, _ = s.sources.LoadOrStore(plan.Profile, s.sourcesOf(plan.Profile))
	}
	of := cached.([2]source)
	metadata := plan.Metadata()
	return lifecycle.Origin{Boot: of[0].with(metadata), Config: of[1].with(metadata)}
}

func (s *Snapshot) sourcesOf(p *profiles.Profile) [2]source {
	boot := slices.Concat([]string{p.Boot.Kernel}, p.Boot.Initrd, p.Boot.Args)
	for _, name := range slices.Sorted(maps.Keys(p.Images)) {
		boot = append(boot, name+" "+p.Images[name].Digest()) // another mirror has the same image
	}
	if p.Install != nil { // not its disk, as a rollout would then move every system to another
		boot = append(boot, "install "+p.Install.Mode()+" "+p.Install.Image)
	}
	return [2]source{
		s.sourceOf(boot, Ref{KindIPXE, p.IPXEID}),
		s.sourceOf(nil, Ref{KindIgnition, p.IgnitionID}, Ref{KindGeneric, p.GenericID}, Ref{KindCloud, p.CloudID}),
	}
}

// sourceOf takes a template to read each other template that it quotes, and each file that it names near "local".
func (s *Snapshot) sourceOf(texts []string, templates ...Ref) source {
	for i := 0; i < len(templates); i++ {
		ref := templates[i]
		text, exists := s.Template(ref)
		if !exists {
			continue
		}
		texts = append(texts, text)
		for _, name := range quoted.FindAllString(actionsOf(text), -1) {
			if other := (Ref{ref.Kind, strings.Trim(name, `"`)}); s.Get(other) != nil && !slices.Contains(templates, other) {
				templates = append(templates, other)
			}
		}
		if ref.Kind == KindIgnition {
			texts = append(texts, s.localFilesOf(templates[0], text)...)
		}
	}
	all := strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\x00")
	actions := actionsOf(all)
	src := source{sha256.Sum256([]byte(all)), map[string]bool{}, wholeData.MatchString(actions)}
	for _, word := range identifier.FindAllString(actions, -1) {
		src.words[word] = true
	}
	return src
}

// actionsOf returns what is between each {{ and its }}, on a line of its own.
func actionsOf(text string) string {
	var actions strings.Builder
	for _, rest := range strings.Split(text, "{{")[1:] {
		action, _, _ := strings.Cut(rest, "}}")
		actions.WriteString(action + "\n")
	}
	return actions.String()
}

// localReach is how far behind "local:" a name is looked for, which allows for a list of keys.
const localReach = 500

func (s *Snapshot) localFilesOf(template Ref, text string) (digests []string) {
	names := map[string]bool{}
	for _, at := range localKey.FindAllStringIndex(text, -1) {
		for _, name := range nameLike.FindAllString(text[at[1]:min(len(text), at[1]+localReach)], -1) {
			names[path.Clean(name)] = true
		}
	}
	delete(names, ".") // a full stop, far more often than the whole folder
	for _, name := range slices.Sorted(maps.Keys(names)) {
		digests = append(digests, s.Local(template, name).String())
	}
	return digests
}

// with adds the metadata that the templates may read.
func (src source) with(metadata groups.Metadata) string {
	read := groups.Metadata{}
	for key, value := range metadata {
		if src.readsAll || src.words[key] || src.words[identifier.FindString(key)] {
			read[key] = value
		}
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(append(src.digest[:], encode(read)...)))
}
