package catalog_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func apiGroup(n int) string {
	return fmt.Sprintf(`{"id":%q,"selector":{"mac":%q},"profile":"node"}`, groupID(n), st.MAC(n))
}

func TestAMachineIsHeldWhoeverTakesItsGroupAway(t *testing.T) {
	const inFile, inAPI, alias = 1, 2, 3
	for name, c := range map[string]struct {
		machine, group int
		take           func(*testing.T, *st.Server)
		reason         string
	}{
		"a file is removed": {inFile, inFile, func(t *testing.T, s *st.Server) { remove(t, s, groupFile(inFile)) }, "no longer in the data directory"},
		"a file is disabled": {inFile, inFile, func(t *testing.T, s *st.Server) {
			file := filepath.Join(s.Config.DataPath, groupFile(inFile))
			st.Must(t, os.Rename(file, file+".disabled"))
		}, "no longer in the data directory"},
		"a file is removed while the server is stopped": {inFile, inFile, func(t *testing.T, s *st.Server) {
			s.Stop()
			remove(t, s, groupFile(inFile))
			s.Start()
		}, "no longer in the data directory"},
		"a file's selector is edited": {inFile, inFile, func(t *testing.T, s *st.Server) {
			st.Write(t, s.Config.DataPath, st.Files{groupFile(inFile): st.Group(9, "")})
		}, "was given another selector"},
		"a file with an alias is removed": {alias, inFile, func(t *testing.T, s *st.Server) { remove(t, s, groupFile(inFile)) }, "no longer in the data directory"},
		"an alias is removed": {alias, inFile, func(t *testing.T, s *st.Server) {
			st.Write(t, s.Config.DataPath, st.Files{groupFile(inFile): st.Group(inFile, "")})
		}, "lost the alias"},
		"a DELETE": {inAPI, inAPI, func(t *testing.T, s *st.Server) {
			write(t, s, http.MethodDelete, "/groups/"+groupID(inAPI), "")
		}, "was deleted through the API"},
		"an apply": {inAPI, inAPI, func(t *testing.T, s *st.Server) {
			write(t, s, http.MethodPost, "/apply", `{"profiles":[{"id":"other"}],"delete":[{"kind":"group","id":"`+groupID(inAPI)+`"}]}`)
		}, "was deleted through the API"},
		"a PUT narrows a selector": {inAPI, inAPI, func(t *testing.T, s *st.Server) {
			write(t, s, http.MethodPut, "/groups/"+groupID(inAPI), strings.Replace(apiGroup(inAPI), `"mac"`, `"os":"installed","mac"`, 1))
		}, "was given another selector"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startHolding(t, besideACatchAll(0).With(st.Files{groupFile(inFile): st.Group(inFile, "aliases: ['"+st.MAC(alias)+"']")}))
			write(t, s, http.MethodPut, "/groups/"+groupID(inAPI), apiGroup(inAPI))
			c.take(t, s)
			awaitHold(t, s, script(c.machine), groupID(c.group), c.reason)
			awaitStatus(t, s, c.reason) // machines get a new edition a moment before the API does
			st.Contains(t, statusOf(s), "pilotlight unhold")
			awaitKernel(t, s, script(100), "rest")

			s.Stop()
			s.Start()
			awaitHold(t, s, script(c.machine), c.reason)
			st.Must(t, s.Client().Unhold(t.Context(), groupID(c.group)))
			s.Stop()
			s.Start()
			awaitKernel(t, s, script(c.machine), "rest")
		})
	}
}

func TestAHoldEndsWhenAnyGroupHasTheSelectorAgain(t *testing.T) {
	t.Parallel()
	s := startHolding(t, besideACatchAll(1))
	remove(t, s, groupFile(1))
	awaitHold(t, s, script(1))
	write(t, s, http.MethodPut, "/groups/"+groupID(1), apiGroup(1))
	awaitKernel(t, s, script(1), "own")
	write(t, s, http.MethodDelete, "/groups/"+groupID(1), "")
	awaitHold(t, s, script(1))
	st.Write(t, s.Config.DataPath, st.Files{"groups/renamed.yaml": st.Group(1, "")})
	awaitKernel(t, s, script(1), "own")
	if status := statusOf(s); strings.Contains(status, "unhold") {
		t.Errorf("a hold is still listed: %s", status)
	}
}

// Terraform may delete a group and the catch-all, and create the catch-all first.
func TestAGroupWithNothingBehindItHoldsNobodyUntilThereIs(t *testing.T) {
	t.Parallel()
	files := besideACatchAll(1)
	delete(files, catchAll)
	s := startHolding(t, files)
	write(t, s, http.MethodPut, "/groups/"+groupID(2), apiGroup(2))
	write(t, s, http.MethodDelete, "/groups/"+groupID(2), "")
	if reply, status := s.Get(script(2)), statusOf(s); reply.Status != http.StatusNotFound || strings.Contains(status, "unhold") {
		t.Errorf("the machine got %d, and the status is %s", reply.Status, status)
	}
	write(t, s, http.MethodPut, "/groups/rest", `{"profile":"rest"}`)
	awaitHold(t, s, script(2), "was deleted through the API")
}

func TestNoHoldEndsByTimeWhileTheDirectoryCannotBeLoaded(t *testing.T) {
	t.Parallel()
	s := newHolding(t, besideACatchAll(1))
	s.Config.RPCHold = 2 * time.Second
	s.Start()
	write(t, s, http.MethodPut, "/groups/"+groupID(2), apiGroup(2))
	remove(t, s, groupFile(1))
	awaitHold(t, s, script(1))
	st.Write(t, s.Config.DataPath, st.Files{groupFile(1): "selector: ["})
	awaitStatus(t, s, groupFile(1))
	write(t, s, http.MethodDelete, "/groups/"+groupID(2), "")
	awaitKernel(t, s, script(2), "rest") // its hold began later
	awaitHold(t, s, script(1))
	remove(t, s, groupFile(1))
	awaitKernel(t, s, script(1), "rest")
}

func TestAMachineThatNeverAskedDoesNotFallToAnInstallerWhenItsHoldEnds(t *testing.T) {
	for name, hold := range map[string]time.Duration{"at once": 0, "in time": time.Millisecond, "on request": time.Hour} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := st.New(t, besideACatchAll(1).With(st.Files{
				"profiles/rest.yaml": "boot: {kernel: http://images.invalid/rest}\nignition_id: rest.yaml\ninstaller: install.service\n",
				"ignition/rest.yaml": "{variant: fcos, version: 1.5.0}",
			}))
			s.Config.RPCHold = hold
			s.Start()
			remove(t, s, groupFile(1))
			st.Eventually(t, "the group to go", func() bool { return s.API(http.MethodGet, "/groups/"+groupID(1), "").Status == http.StatusNotFound })
			if hold == time.Hour {
				st.Must(t, s.Client().Unhold(t.Context(), groupID(1)))
			}
			st.Eventually(t, "the hold to end", func() bool { return !strings.Contains(statusOf(s), "unhold") })
			st.Contains(t, s.Get(script(1)).Body, groupID(1), "pilotlight reprovision")
		})
	}
}

// It counts allocations, which a busy host does not change as it does time.
func TestAWriteCostsTheSameAmongManyHolds(t *testing.T) {
	const measured = 20
	cost := func(holds int) uint64 {
		s := startHolding(t, besideACatchAll(0))
		var groups, refs []string
		for n := 1; n <= holds+measured; n++ {
			groups = append(groups, strings.Replace(apiGroup(n), `,"profile":"node"`, `,"profile":"rest"`, 1))
			refs = append(refs, `{"kind":"group","id":"`+groupID(n)+`"}`)
		}
		write(t, s, http.MethodPost, "/apply", `{"groups":[`+strings.Join(groups, ",")+`]}`)
		write(t, s, http.MethodPost, "/apply", `{"delete":[`+strings.Join(refs[measured:], ",")+`]}`)
		awaitHold(t, s, script(holds+measured))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for n := 1; n <= measured; n++ {
			write(t, s, http.MethodDelete, "/groups/"+groupID(n), "")
			write(t, s, http.MethodPut, "/groups/"+groupID(n), apiGroup(n))
		}
		runtime.ReadMemStats(&after)
		s.Stop()
		return after.Mallocs - before.Mallocs
	}
	if few, many := cost(10), cost(3000); many > 2*few {
		t.Errorf("the writes made %d allocations among 10 holds, and %d among 3,000", few, many)
	}
}
