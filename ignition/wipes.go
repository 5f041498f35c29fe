package ignition

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vincent-petithory/dataurl"
)

const (
	maxMergeDepth  = 8
	maxMergedBytes = 16 << 20
)

// storage has the fields of specs 2 and 3 by which Ignition itself writes to disks.
type storage struct {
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
		Raid        []struct{}
		Luks        []struct{ WipeVolume bool }
		Filesystems []struct {
			WipeFilesystem bool
			Mount          struct { // spec 2
				WipeFilesystem bool
				Create         *struct{}
			}
		}
	}
}

type reference struct{ Source, Compression string }

// wipes says how a config may destroy what is on a disk before any unit starts, or returns "".
// What cannot be read may do anything.
func wipes(raw []byte, depth int) string {
	var c storage
	if json.Unmarshal(raw, &c) != nil || depth > maxMergeDepth {
		return "merges a config that cannot be read"
	}
	for _, disk := range c.Storage.Disks {
		if disk.WipeTable || len(disk.Partitions) > 0 {
			return "changes a partition table in storage.disks"
		}
	}
	for _, f := range c.Storage.Filesystems {
		if f.WipeFilesystem || f.Mount.WipeFilesystem || f.Mount.Create != nil {
			return "wipes a file system in storage.filesystems"
		}
	}
	if len(c.Storage.Raid) > 0 {
		return "makes an array in storage.raid"
	}
	for _, volume := range c.Storage.Luks {
		if volume.WipeVolume {
			return "wipes a volume in storage.luks"
		}
	}
	for _, child := range slices.Concat(c.Ignition.Config.Merge, c.Ignition.Config.Append, []reference{c.Ignition.Config.Replace}) {
		if child.Source == "" {
			continue
		}
		if !strings.HasPrefix(child.Source, "data:") {
			return "merges a config from a URL, which may wipe storage"
		}
		text, _ := child.inline() // what is missing is not JSON
		if how := wipes(text, depth+1); how != "" {
			return how
		}
	}
	return ""
}

func (r reference) inline() ([]byte, error) {
	url, err := dataurl.DecodeString(r.Source)
	if err != nil {
		return nil, fmt.Errorf("read a data URL: %w", err)
	}
	if r.Compression == "" {
		return url.Data, nil
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(url.Data))
	if err != nil {
		return nil, fmt.Errorf("unpack a data URL: %w", err)
	}
	return io.ReadAll(io.LimitReader(unpacked, maxMergedBytes))
}
