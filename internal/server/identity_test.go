package server_test

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestBoardsThatShareAUUIDStayApart(t *testing.T) {
	const uuid = "16e7d8a7-bfa9-428b-9117-363341bb330b"
	s := st.Start(t, nil)
	for n := range 2 {
		s.Get("/ipxe?arch=arm64&uuid=" + uuid + "&mac=" + st.MAC(n))
	}
	var all []lifecycle.MachineStatus
	st.Eventually(t, "two machines", func() bool {
		all, _ = s.Client().Machines(t.Context(), client.MachineFilter{})
		return len(all) == 2
	})
	st.Contains(t, all[1].Waiting, "arm64", uuid, "pilotlight explain "+st.MAC(1))
}

// A bond may come up with a MAC address of its own, and so get another lease.
func TestReportIsCreditedByItsCredential(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	before, after := s.Node(st.MAC(1), "127.0.0.2"), s.Node("02:11:22:33:44:55", "127.0.0.3")
	st.Must(t, before.Boot(t.Context()))
	after.Credential, after.Files = before.Credential, before.Files
	st.Must(t, after.StepUntil(t.Context(), "ready"))
	if m, err := s.Client().Machine(t.Context(), st.MAC(1)); m.Stage != lifecycle.Ready || m.Address != "127.0.0.3" {
		t.Errorf("it is %+v: %v", m, err)
	}
}

func TestCertificateVerifiesWhateverTheBoardsClock(t *testing.T) {
	s := st.Start(t, nil)
	for _, year := range []int{1970, 2009, 2099} {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(s.TLSURL, "https://"), &tls.Config{
			RootCAs: s.Roots, Time: func() time.Time { return time.Date(year, 1, 1, 0, 0, 30, 0, time.UTC) },
		})
		st.Must(t, err)
		st.Must(t, conn.Close())
	}
}
