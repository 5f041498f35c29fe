package ignition

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/vincent-petithory/dataurl"
)

const (
	maxMergeDepth  = 8
	maxMergedBytes = 16 << 20
)

// installerConfig has the fields of specs 2 and 3 that matter to an installer's guard.
type installerConfig struct {
	Ignition struct {
		Config struct {
			Merge, Append []reference
			Replace       reference
		}
	}
	Storage struct {
		Disks []struct {
			WipeTable  bool
			Partitions []struct{}
		}
		Raid, Luks  []struct{}
		Filesystems []struct {
			filesystem
			Mount filesystem // spec 2
		}
		Files []struct {
			Path     string
			Contents reference
		}
	}
	Systemd struct {
		Units []struct {
			Name, Contents string
			Dropins        []struct{ Contents string }
		}
	}
}

type filesystem struct {
	Device, Format string
	WipeFilesystem bool
	Create         *struct{} // spec 2
}

// formats is true without a wipe too: Ignition formats a device on which it finds no file system,
// and a partitioned disk is one. A device that is found by its file system has one.
func (f filesystem) formats() bool {
	existing := strings.HasPrefix(f.Device, "/dev/disk/by-label/") || strings.HasPrefix(f.Device, "/dev/disk/by-uuid/")
	return f.WipeFilesystem || f.Create != nil || f.Format != "" && !existing
}

type reference struct{ Source, Compression string }

// findings are what an installer's config does, with all that it merges.
type findings struct {
	// wipes says how the config may destroy what is on a disk before any unit starts.
	wipes string
	// units has the text of each unit, with its drop-ins. partial is true if a merged config cannot be read.
	units   map[string]string
	partial bool
}

func examine(raw []byte) *findings {
	f := &findings{units: map[string]string{}}
	f.add(raw, 0)
	return f
}

func (f *findings) add(raw []byte, depth int) {
	var c installerConfig
	if json.Unmarshal(raw, &c) != nil || depth > maxMergeDepth {
		f.wipes, f.partial = cmp.Or(f.wipes, "merges a config from a URL, which may wipe storage"), true
		return
	}
	f.wipes = cmp.Or(f.wipes, c.wipes())
	for _, file := range c.Storage.Files {
		if path.Dir(file.Path) == unitDir { // a unit from a URL counts, with no settings that we can see
			f.units[path.Base(file.Path)] += string(file.Contents.inline())
		}
	}
	for _, unit := range c.Systemd.Units {
		f.units[unit.Name] += unit.Contents + "\n"
		for _, dropIn := range unit.Dropins {
			f.units[unit.Name] += dropIn.Contents + "\n"
		}
	}
	children := c.Ignition.Config
	for _, child := range slices.Concat(children.Merge, children.Append, []reference{children.Replace}) {
		if child.Source != "" {
			f.add(child.inline(), depth+1) // what is not inline is empty here, and so is not JSON
		}
	}
}

func (c *installerConfig) wipes() string {
	for _, disk := range c.Storage.Disks {
		if disk.WipeTable || len(disk.Partitions) > 0 {
			return "changes a partition table in storage.disks"
		}
	}
	for _, f := range c.Storage.Filesystems {
		if f.formats() || f.Mount.formats() {
			return "may format a device in storage.filesystems"
		}
	}
	switch {
	case len(c.Storage.Raid) > 0:
		return "makes an array in storage.raid"
	case len(c.Storage.Luks) > 0:
		return "may format a device in storage.luks"
	}
	return ""
}

// inline returns as much of a data URL's contents as can be read, and nothing for any other URL.
func (r reference) inline() []byte {
	url, err := dataurl.DecodeString(r.Source)
	if err != nil {
		return nil
	}
	if r.Compression == "" {
		return url.Data
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(url.Data))
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(unpacked, maxMergedBytes))
	return data
}
