package profiles

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	configArg    = regexp.MustCompile(`(?:^| )(?:ignition|flatcar|coreos)\.config\.url=(\S*)`)
	firstBootArg = regexp.MustCompile(`(^| )((flatcar|coreos)\.first_boot|ignition\.firstboot)\b`)
	urlLookalike = regexp.MustCompile(`(?i)\$\{pilot[^}]*\}`)
)

// Warnings calls warn for each thing in the kernel's arguments that is allowed, and that tends
// to leave a machine at a login prompt with nothing configured.
func (p *Profile) Warnings(warn func(field, message string)) {
	args := strings.Join(append([]string{p.Boot.Kernel}, p.Boot.Args...), " ")
	for _, variable := range urlLookalike.FindAllString(args, -1) {
		if variable != URLVariable {
			warn("boot.args", fmt.Sprintf("has %s, which iPXE will leave empty; did you mean %s?", variable, URLVariable))
		}
	}
	config := configArg.FindStringSubmatch(args)
	if config == nil || p.IPXEID != "" {
		return
	}
	if !firstBootArg.MatchString(args) && !strings.Contains(args, "{{") {
		warn("boot.args", "name a config and no first boot, so Ignition will not run; add flatcar.first_boot=1, "+
			"or for Fedora CoreOS ignition.firstboot and ignition.platform.id=metal")
	}
	if strings.HasSuffix(config[1], "/ignition") {
		warn("boot.args", "name /ignition with no query, which no selector can match; add ?mac=${netX/mac:hexhyp}")
	}
}
