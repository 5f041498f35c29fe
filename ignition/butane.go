package ignition

import (
	"bytes"
	"errors"
	"os"
	"regexp"
	"strconv"

	butane "github.com/coreos/butane/config"
	"github.com/coreos/butane/config/common"
	"github.com/coreos/vcontext/report"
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

// translate turns Butane into Ignition, with the local files that it names.
func translate(source []byte, reads localReads) (_ []byte, faults, warnings []Fault) {
	// Compression is most of the cost of a translation, and saves nothing on a LAN.
	options := common.TranslateBytesOptions{Raw: true}
	options.NoResourceAutoCompression = true
	var dir filesDir
	if reads != nil {
		var err error
		dir, err = writeFiles(reads)
		defer func() { _ = os.RemoveAll(dir.top) }() // it has nothing that /ignition does not serve
		if err != nil {
			return nil, faultf("its local files cannot be given to Butane: %v", err), nil
		}
		options.FilesDir = dir.path()
	}
	out, found, err := butane.TranslateBytes(source, options)
	found = withMerges(source, found, func(plain []byte) report.Report {
		_, r, _ := butane.TranslateBytes(plain, options)
		return r
	})
	faults, warnings = split(reported(found, newestButane))
	for i := range faults {
		dir.explain(&faults[i])
	}
	if faults == nil && err != nil {
		faults = explainFailure(source, err)
	}
	return dir.restoreLinks(out), faults, warnings
}

// explainFailure is for an error that Butane's report says nothing of.
func explainFailure(source []byte, err error) (faults []Fault) {
	v, isUnknown := errors.AsType[common.ErrUnknownVersion](err)
	switch {
	case errors.Is(err, common.ErrNoVariant):
		return certain(faultf("%s", withoutVariant(source)))
	case isUnknown:
		return faultf("Butane has no variant %q at version %s; write "+butaneVersions, v.Variant, v.Version)
	case errors.Is(err, common.ErrInvalidVersion):
		return faultf("needs a version of three numbers below its variant; write %s", butaneVersions)
	case fenced.Match(source):
		return certain(faultf("has a Markdown fence; remove the lines that begin with ```"))
	}
	for _, match := range yamlLine.FindAllStringSubmatch(err.Error(), -1) {
		line, _ := strconv.Atoi(match[1])
		faults = append(faults, Fault{Line: line, Message: match[2]})
	}
	if len(faults) == 0 {
		faults = faultf("%v", err)
	}
	return faults
}
