package catalog_test

import (
	"net/http"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestGroupsThatWereRemovedOneByOneDoNotStopTheStart(t *testing.T) {
	t.Parallel()
	files := besideACatchAll(2)
	delete(files, catchAll)
	s := startHolding(t, files)
	write(t, s, http.MethodPut, "/groups/rest", `{"profile":"node"}`) // a machine is held only if it would fall to another group
	for n := 1; n <= 2; n++ {
		remove(t, s, groupFile(n))
		awaitHold(t, s, script(n), groupID(n), "no longer in the data directory")
	}
	s.Stop()
	st.Must(t, s.TryStart())
	awaitHold(t, s, script(1), groupID(1), "no longer in the data directory")
}
