package catalog_test

import (
	"testing"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestCheckNamesGitsLockUnlessItIsGitsHook(t *testing.T) {
	dir := t.TempDir()
	st.Write(t, dir, st.Cluster(1).With(st.Files{".git/index.lock": ""}))
	t.Setenv("GIT_INDEX_FILE", "")
	_, faults := catalog.Check(t.Context(), datadir.Dir{Path: dir}, "", ignition.NewRenderer())
	if faults.Err() == nil {
		t.Fatal("the directory passed")
	}
	st.Contains(t, faults.Error(), ".git/index.lock", "remove it")

	t.Setenv("GIT_INDEX_FILE", ".git/index.lock")
	_, faults = catalog.Check(t.Context(), datadir.Dir{Path: dir}, "", ignition.NewRenderer())
	st.Must(t, faults.Err())
}
