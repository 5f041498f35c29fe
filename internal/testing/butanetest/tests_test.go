//go:build peers

package butanetest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// Butane's tests have their configs as Go values. So they are run in a copy of its module, in
// which each translation first saves its config as YAML, beside a copy of its local files.

const recorder = `package common

import ("os"; "os/exec"; "gopkg.in/yaml.v3")

func Record(config any, files, from string) {
	dir, _ := os.MkdirTemp(os.Getenv("RECORD"), "")
	text, _ := yaml.Marshal(config)
	os.WriteFile(dir+"/config", text, 0o600)
	os.WriteFile(dir+"/from", []byte(from), 0o600)
	if files != "" {
		exec.Command("cp", "-a", files, dir+"/ignition").Run()
	}
}
`

var translation = regexp.MustCompile(`(?m)^func \(c Config\) To\w+Unvalidated\(.*\{$`)

func recordConfigs(t *testing.T) []string {
	source, records := t.TempDir(), t.TempDir()
	st.Must(t, os.CopyFS(source, os.DirFS(module(t))))
	st.Write(t, source, st.Files{"config/common/record.go": recorder})
	for _, pattern := range []string{"base/*/translate.go", "config/*/*/translate.go"} {
		files, err := filepath.Glob(filepath.Join(source, pattern))
		st.Must(t, err)
		for _, file := range files {
			from := strings.TrimPrefix(filepath.Dir(file), source+"/")
			call := fmt.Sprintf("$0\ncommon.Record(c, options.FilesDir, %q)", from)
			st.Must(t, os.WriteFile(file, []byte(translation.ReplaceAllString(st.Read(t, file), call)), 0o600))
		}
	}
	tests := exec.Command("go", "test", "-vet=off", "-count=1", "./base/...", "./config/...")
	tests.Dir, tests.Env = source, append(os.Environ(), "RECORD="+records)
	if out, _ := tests.CombinedOutput(); strings.Contains(string(out), "failed]") { // some expect not to be run by root
		t.Fatalf("Butane's tests cannot be built:\n%s", out)
	}
	dirs, err := filepath.Glob(filepath.Join(records, "*"))
	st.Must(t, err)
	return dirs
}

// withoutEmpty drops what Go writes for the fields that a test left out.
func withoutEmpty(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key := range value {
			value[key] = withoutEmpty(value[key])
		}
		maps.DeleteFunc(value, func(_ string, v any) bool { return v == nil })
		if len(value) == 0 {
			return nil
		}
	case []any:
		for i := range value {
			value[i] = withoutEmpty(value[i])
		}
		if len(value) == 0 {
			return nil
		}
	}
	return value
}

// variantOf returns what a config of one of Butane's packages, such as config/fcos/v1_8_exp, begins with.
func variantOf(from string) (variant, version string) {
	parts := strings.Split(filepath.Base(from)[1:], "_")
	variant = filepath.Base(filepath.Dir(from))
	if variant == "base" { // each base is in the version of fcos with its number, apart from the first two
		variant, parts[0], parts[1] = "fcos", "1", cmp.Or(map[string]string{"1": "0", "2": "1"}[parts[1]], parts[1])
	}
	version = parts[0] + "." + parts[1] + ".0"
	if len(parts) == 3 {
		version += "-experimental"
	}
	return variant, version
}

func TestPeerButanesTests(t *testing.T) {
	seen, agreed, refused := map[[sha256.Size]byte]bool{}, 0, 0
	for _, dir := range recordConfigs(t) {
		from, config := st.Read(t, filepath.Join(dir, "from")), map[string]any{}
		st.Must(t, yaml.Unmarshal([]byte(st.Read(t, filepath.Join(dir, "config"))), &config))
		config["variant"], config["version"] = variantOf(from)
		if config["variant"] == "openshift" { // which needs these, and most of its tests leave them out
			config["metadata"] = map[string]any{"name": "x", "labels": map[string]any{"machineconfiguration.openshift.io/role": "x"}}
		}
		text, err := yaml.Marshal(withoutEmpty(config))
		st.Must(t, err)
		listing, _ := exec.Command("find", filepath.Join(dir, "ignition"), "-printf", "%P %y %m %s\n").Output() // it may have none
		key := sha256.Sum256(append(listing, text...))
		if seen[key] {
			continue
		}
		seen[key] = true
		switch valid, difference := compare(t, dir, text); {
		case !valid:
			refused++
		case difference != "":
			t.Errorf("a config of %s: %s\n%s", from, difference, text)
		default:
			agreed++
		}
	}
	t.Logf("%d configs agree, and Butane itself refuses %d", agreed, refused)
	if agreed < 200 {
		t.Error("too few configs were recorded")
	}
}
