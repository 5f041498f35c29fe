package ignition

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"

	butane "github.com/coreos/butane/config"
	"github.com/coreos/butane/config/common"
)

const butaneVersions = "fcos with 1.0.0 to 1.7.0, or flatcar with 1.0.0 or 1.1.0"

var (
	yamlLine = regexp.MustCompile(`line (\d+): (.*)`)
	fenced   = regexp.MustCompile("(?m)^```")
	// linuxConfig matches the top-level keys of a Container Linux Config.
	linuxConfig = regexp.MustCompile(`(?m)^(storage|systemd|networkd|passwd|etcd|flannel|docker|update|locksmith):`)
)

// withoutVariant says what a template is, if it is not Butane.
func withoutVariant(source []byte) string {
	source = bytes.TrimSpace(source)
	switch {
	case len(source) == 0:
		return "is empty; write a Butane config, beginning with its variant and version"
	case bytes.HasPrefix(source, []byte("#cloud-config")):
		return "is a cloud-config, not Butane; move it to cloud/, and name it with cloud_id"
	case linuxConfig.Match(source):
		return "has no variant, so it is a Container Linux Config; to make it Butane, " +
			`begin it with "variant: flatcar" and "version: 1.0.0", remove each file's filesystem, ` +
			"write enabled for enable, and turn networkd, etcd, update and locksmith into files and units; " +
			"or convert it with ct, and end the result's name in .ign"
	}
	return "has no variant; begin it with Butane's variant and version, or end its name in .ign if it is raw Ignition"
}

// translate turns Butane into Ignition. It reads no files, so local: is refused.
func translate(source []byte) ([]byte, []Fault) {
	out, report, err := butane.TranslateBytes(source, common.TranslateBytesOptions{
		// Compression is most of the cost of a translation, and saves nothing on a LAN.
		TranslateOptions: common.TranslateOptions{NoResourceAutoCompression: true},
		Raw:              true,
	})
	faults := reported(report, newestButane)
	for i, f := range faults {
		if strings.Contains(f.Message, common.ErrNoFilesDir.Error()) {
			faults[i].Message = "cannot name a local file; write it inline, or put it in a bundle"
		}
	}
	v, isUnknown := errors.AsType[common.ErrUnknownVersion](err)
	switch {
	case len(faults) > 0:
		return nil, faults
	case errors.Is(err, common.ErrNoVariant):
		return nil, certain(faultf("%s", withoutVariant(source)))
	case isUnknown:
		return nil, faultf("Butane has no variant %q at version %s; write "+butaneVersions, v.Variant, v.Version)
	case errors.Is(err, common.ErrInvalidVersion):
		return nil, faultf("needs a version of three numbers below its variant; write %s", butaneVersions)
	case err != nil && fenced.Match(source):
		return nil, certain(faultf("has a Markdown fence; remove the lines that begin with ```"))
	case err != nil:
		for _, match := range yamlLine.FindAllStringSubmatch(err.Error(), -1) {
			line, _ := strconv.Atoi(match[1])
			faults = append(faults, Fault{Line: line, Message: match[2]})
		}
		if len(faults) == 0 {
			faults = faultf("%v", err)
		}
		return nil, faults
	}
	return out, nil
}
