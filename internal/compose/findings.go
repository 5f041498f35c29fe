package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/spelling"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// routes are the boot listener's paths, apart from the folders of assets, images and loaders.
var routes = []string{"/ignition", "/generic", "/cloud", "/metadata", "/ipxe", "/grub", "/boot.ipxe", "/boot.ipxe.0",
	LiveRoute, StrangerRoute, hardware.LoaderRoute}

// loaderLabels are those that a machine can only have sent through its loader.
var loaderLabels = []string{"mac", "uuid", "serial", "hostname", "domain", "arch", "maker", "model"}

// warnOfFetches reports the URLs of a Boot that this server would not answer, apart from missing assets.
func warnOfFetches(plan *lifecycle.Plan, boot profiles.Boot, fetches []profiles.Fetch, warn profiles.Warn) {
	profile := plan.Profile
	for _, f := range fetches {
		if message := unserved(plan, f); message != "" {
			warn(f.Field, "asks for "+strings.TrimSuffix(f.Path, profiles.Wildcard)+", "+message)
		}
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(profile.Images)), assets.Image.IsPlaceholder) {
		warn("images", assets.PinAdvice)
	}
	// An installer or a script of the profile's own may fetch the config by other means.
	needsIgnition := profile.Install == nil && (profile.IgnitionID != "" || plan.Managed())
	if needsIgnition && profile.IPXEID == "" && boot.Kernel != "" && !boot.NamesConfig() {
		warn("boot.args", "name no Ignition config, so a machine that boots this kernel never gets its own; "+
			"add ignition.config.url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}")
	}
}

func unserved(plan *lifecycle.Plan, f profiles.Fetch) string {
	profile := plan.Profile
	route := strings.TrimSuffix(strings.TrimSuffix(f.Path, ".sig"), ".asc")
	folder, rest, below := strings.Cut(f.Path[1:], "/")
	switch {
	case below && (folder == "assets" || folder == "loaders"):
		return ""
	case below && folder == "images":
		digest, _, _ := strings.Cut(rest, "/")
		for _, image := range profile.Images {
			if image.Digest() == digest && !strings.HasSuffix(f.Path, ".sig") || "/images/"+rest == image.Path() {
				return ""
			} else if image.Digest() == digest {
				return "the image's signature, which the cache does not have; " +
					"add coreos.inst.insecure, as the cache has checked the image's digest"
			}
		}
		return "which is none of the profile's images; list it under images, and write ${images.NAME}"
	case !below && strings.HasSuffix(f.Path, profiles.Wildcard):
		return "" // a variable decides
	case !slices.Contains(routes, route):
		if meant := spelling.Nearest(route, routes); meant != "" {
			return "which is no route of this server; did you mean " + meant + "?"
		}
		return "which is no route of this server; a file's path begins with /assets/"
	case route == "/generic" && profile.GenericID == "", route == "/cloud" && profile.CloudID == "",
		route == "/ignition" && profile.IgnitionID == "" && !plan.Managed() && !profile.ConfiguresInstaller():
		if route == "/ignition" && plan.Group.ID == "" || selectsOther(f.Query) { // a group's bundles may be all it needs
			return ""
		}
		return fmt.Sprintf("and the profile has no %s_id; give it one", route[1:])
	case f.IsConfigRoute():
		return lacksLabel(plan.Group, f.Query)
	}
	return ""
}

// selectsOther reports whether a query has a label of the operator's own, which may select another group.
func selectsOther(query string) bool {
	for key := range groups.Pairs(query) {
		if !slices.Contains(loaderLabels, strings.ToLower(key)) {
			return true
		}
	}
	return false
}

func lacksLabel(g *groups.Group, query string) string {
	sent := map[string]bool{}
	for key, value := range groups.Pairs(query) {
		sent[strings.ToLower(key)] = value != ""
	}
	for _, key := range slices.Sorted(maps.Keys(g.Labels())) {
		if !sent[key] && slices.Contains(loaderLabels, key) && !selectsOther(query) {
			value := map[string]string{"mac": "netX/mac:hexhyp", "uuid": "uuid", "arch": "buildarch",
				"maker": "manufacturer:uristring", "model": "product:uristring"}[key]
			if value == "" {
				value = key + ":uristring"
			}
			return fmt.Sprintf("with no %s in its query, so no group that selects by %[1]s can match; add %[1]s=${%s}",
				key, value)
		}
	}
	return ""
}

// bootsOf reads the kernels that an iPXE script may start, each with the initrds and arguments that follow it.
func bootsOf(script string) (boots []profiles.Boot) {
	var settings []string
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", "")) {
		words := strings.Fields(strings.NewReplacer(settings...).Replace(line))
		isEnd := func(word string) bool { return word == "||" || word == "&&" || word == ";" || word[0] == '#' }
		if end := slices.IndexFunc(words, isEnd); end >= 0 {
			words = words[:end]
		}
		if len(words) < 2 {
			continue
		}
		rest, last := strings.Join(words[1:], " "), len(boots)-1
		switch command := words[0]; {
		case command == "set" && len(settings) < 200 && len(rest) < 4096:
			settings = append([]string{"${" + words[1] + "}", strings.Join(words[2:], " ")}, settings...)
		case command == "kernel":
			boots = append(boots, profiles.Boot{Kernel: rest})
		case last < 0:
		case command == "initrd":
			boots[last].Initrd = append(boots[last].Initrd, rest)
		case command == "imgargs":
			boots[last].Args = words[2:]
		}
	}
	return boots
}
