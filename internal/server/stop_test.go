//go:build linux

package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestAStopDoesNotWaitForALargeSourceToBeHashed(t *testing.T) {
	const size = 16 << 30
	bytesRead := func() (n int64) {
		_, err := fmt.Sscanf(st.Read(t, "/proc/self/io"), "rchar: %d", &n)
		st.Must(t, err)
		return n
	}
	s := st.Start(t, st.Cluster(1).With(st.Files{"bundles/large/image": "", "bundles/image.yaml": "files: [{path: /a, source: large/image}]"}))
	source, before := filepath.Join(s.Config.DataPath, "bundles/large/image"), bytesRead()
	st.Must(t, os.Truncate(source, size))
	st.Eventually(t, "the hashing to begin", func() bool {
		open, _ := filepath.Glob("/proc/self/fd/*")
		return slices.ContainsFunc(open, func(link string) bool { target, _ := os.Readlink(link); return target == source })
	})
	s.Stop()
	if read := bytesRead() - before; read > size/2 || strings.Contains(s.Log(), "has a fault") {
		t.Errorf("it read %d MiB, and logged:\n%s", read>>20, s.Log())
	}
}
