package releases

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// diskImage is the name of the image that an installer writes.
const diskImage = "disk"

// ProfileFile is a profile in YAML, whose images are to be those of a release.
type ProfileFile struct {
	name, system string
	root         yaml.Node
	// images has the file's entry for each of a release's images.
	images map[string]*yaml.Node
}

// ReadProfileFile refuses a file that a release of the system could not be pinned in.
func ReadProfileFile(name, system string) (*ProfileFile, error) {
	f := &ProfileFile{name: name, system: system, images: map[string]*yaml.Node{}}
	if strings.EqualFold(filepath.Ext(name), ".json") {
		return nil, fmt.Errorf("--pin rewrites only YAML; rename %s to end in .yaml", name)
	}
	data, err := os.ReadFile(name)
	if err == nil {
		err = yaml.Unmarshal(data, &f.root)
	}
	if err != nil {
		return nil, fmt.Errorf("--pin %s: %w; name a profile's file that pilotlight check accepts", name, err)
	}
	top := new(yaml.Node)
	if len(f.root.Content) == 1 {
		top = f.root.Content[0]
	}
	install, images := valueOf(top, "install"), valueOf(top, "images")
	if own := valueOf(install, "os").Value; own != "" && own != system {
		return nil, fmt.Errorf("%s installs %s; pull that, or name another file", name, own)
	}
	for _, image := range systems[system].images {
		if f.images[image] = valueOf(images, image); f.images[image].IsZero() {
			return nil, fmt.Errorf("%s has no image %q; list %s under its images",
				name, image, strings.Join(systems[system].images, ", "))
		}
	}
	if disk := valueOf(images, cmp.Or(valueOf(install, "image").Value, diskImage)); !disk.IsZero() {
		f.images[diskImage] = disk
	}
	return f, nil
}

// valueOf returns a zero node if there is no such key.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if strings.EqualFold(mapping.Content[i].Value, key) {
			return mapping.Content[i+1]
		}
	}
	return new(yaml.Node)
}

// HasDisk reports whether it lists an image to install.
func (f *ProfileFile) HasDisk() bool { return f.images[diskImage] != nil }

// Pin rewrites the file. It keeps its comments, and any edit that was made during the download.
func (f *ProfileFile) Pin(images map[string]assets.Image) error {
	f, err := ReadProfileFile(f.name, f.system)
	if err != nil {
		return err
	}
	for name, entry := range f.images {
		image, pulled := images[name]
		if !pulled {
			return fmt.Errorf("%s has changed during the download; run the command again", f.name)
		}
		err := entry.Encode(struct {
			URL    string `yaml:"url"`
			SHA256 string `yaml:"sha256,omitempty"`
			SHA512 string `yaml:"sha512,omitempty"`
		}(image))
		if err != nil {
			return err
		}
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(&f.root); err != nil {
		return err
	}
	return os.WriteFile(f.name, text.Bytes(), 0o600) // in place, so that it keeps its owner and its mode
}
