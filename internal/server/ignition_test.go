//go:build linux

package server_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func reportFailure(t *testing.T, s *st.Server, log string) {
	t.Helper()
	wantReply(t, s.Do(http.MethodPost, s.BootURL+"/ignition/failed?unit=ignition-files&mac="+st.MAC(1), log), 204)
}

func TestAProblemHasIgnitionsVerdictAndNoSecret(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	reportFailure(t, s, `        "contents": "error at $.decoy, in the config that it prints"
CRITICAL : Ignition failed: exit status 6: Cmd: "useradd" "--password" "$6$hash" at https://me:word@a.example/?token=t0ken `+"\x1b[2J\n")
	problem := problemOf(t, s, "node1")
	st.Contains(t, problem, `Ignition failed in its files stage: exit status 6: Cmd: "useradd"`, "a.example")
	for _, hidden := range []string{"decoy", "$6$hash", ":word", "t0ken", "\x1b"} {
		if strings.Contains(problem, hidden) {
			t.Errorf("%q is in: %s", hidden, problem)
		}
	}
	for _, query := range []string{"unit=sshd&mac=" + st.MAC(1), "unit=ignition-files"} {
		wantReply(t, s.Do(http.MethodPost, s.BootURL+"/ignition/failed?"+query, ""), 400)
	}
}

func TestADeferredConfigIsFetchedAtTheFirstBoot(t *testing.T) {
	s := st.Start(t, st.Cluster(1).With(st.Files{"profiles/node.yaml": `
boot: {kernel: http://images.invalid/k, args: [coreos.inst.install_dev=/dev/sda, "coreos.inst.ignition_url=${pilotlight_url}/ignition?mac=${mac}&pilotlight=defer"]}
ignition_id: node.yaml
installer: coreos-installer.service`}))
	deferred := "/ignition?mac=" + st.MAC(1) + "&pilotlight=defer&rack=a%26b"
	var pointer struct {
		Ignition struct {
			Config struct{ Replace struct{ Source string } }
		}
	}
	st.Must(t, json.Unmarshal([]byte(s.Get(deferred).Body), &pointer))
	source := pointer.Ignition.Config.Replace.Source
	if source != s.BootURL+"/ignition?mac="+st.MAC(1)+"&rack=a%26b" {
		t.Fatalf("it points to %q", source)
	}
	install(t, s, st.MAC(1), 1)
	wantReply(t, s.Get(deferred), 503, "installed already") // an installer still stops before the disk

	// Only a config that was fetched in this boot can be corrected without another install.
	reportFailure(t, s, "")
	st.Contains(t, problemOf(t, s, "node1"), "pilotlight reprovision")
	wantReply(t, s.Do(http.MethodGet, source, "", "Accept", strings.Replace(ignitionAccept, "3.3.0", "3.6.0", 1)), 200, "/etc/hostname")
	reportFailure(t, s, "Ignition failed: again")
	machineWhen(t, s, "node1", "to need only a boot", func(m lifecycle.MachineStatus) bool {
		return strings.Contains(m.Problem, "again; once you have corrected its config, boot it again")
	})
}

func TestOnlyAReplacedSystemIsSentToTheNetwork(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	node, stranger := s.Node(st.MAC(1), "127.0.0.2"), s.Node(st.MAC(1), "127.0.0.3")
	st.Must(t, node.Boot(t.Context()))
	_, err := s.Client().Reprovision(t.Context(), st.MAC(1), wire.Reprovision{})
	st.Must(t, err)
	for _, n := range []*st.Node{node, stranger} {
		_, err := n.Report(t.Context())
		if err == nil || !strings.Contains(err.Error(), "status 401") || strings.Contains(err.Error(), "\nnext_boot\tnetwork") != (n == node) {
			t.Errorf("it is told: %v", err)
		}
	}
}
