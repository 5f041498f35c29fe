package profiles

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	imageName     = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	imageVariable = regexp.MustCompile(`\$\{images\.([^}]*)\}`)
)

// Expand puts the URL of each of the profile's images in place of its ${images.NAME}.
func (p *Profile) Expand(text string) string {
	return imageVariable.ReplaceAllStringFunc(text, func(variable string) string {
		if image, found := p.Images[imageVariable.FindStringSubmatch(variable)[1]]; found {
			return URLVariable + image.Path()
		}
		return variable
	})
}

func (b *Boot) eachImage(visit func(field, text string)) {
	visit("boot.kernel", b.Kernel)
	for i, initrd := range b.Initrd {
		visit(fmt.Sprintf("boot.initrd[%d]", i), initrd)
	}
}

func (p *Profile) checkImages(fault func(field, message string)) {
	names := slices.Sorted(maps.Keys(p.Images))
	for _, name := range names {
		if !imageName.MatchString(name) {
			fault("images", fmt.Sprintf("%q cannot be an image's name; use letters, digits, - and _", name))
			continue
		}
		p.Images[name].Check(func(field, message string) { fault("images."+name+"."+field, message) })
	}
	check := func(field, text string) {
		for _, match := range imageVariable.FindAllStringSubmatch(text, -1) {
			if _, found := p.Images[match[1]]; !found {
				fault(field, fmt.Sprintf("there is no image %q; "+
					"add it to images, with its url and its sha256 or sha512", match[1]))
			}
		}
		for _, name := range names {
			url := p.Images[name].URL
			isURL := func(word string) bool { return strings.HasSuffix("="+word, "="+url) }
			if url != "" && slices.ContainsFunc(strings.Fields(text), isURL) {
				fault(field, fmt.Sprintf("has the URL of image %q, so machines would fetch it themselves, unchecked; "+
					"write ${images.%[1]s}", name))
			}
		}
	}
	p.Boot.eachImage(check)
	for i, arg := range p.Boot.Args {
		check(fmt.Sprintf("boot.args[%d]", i), arg)
	}
}

func (p *Profile) checkSecureBoot(fault func(field, message string)) {
	if p.IPXEID != "" {
		fault("secure_boot", "may boot through GRUB, which cannot run the script of ipxe_id; keep one")
	}
	p.Boot.eachImage(func(field, text string) {
		_, own := OwnPath(p.Expand(text))
		if !own && text != "" && !strings.Contains(text, "{{") && !imageVariable.MatchString(text) {
			fault(field, "is out of a signed GRUB's reach; with secure_boot, "+
				"give a path below /assets/, or list the URL under images")
		}
	})
}
