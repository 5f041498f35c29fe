package cli_test

import (
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/sim"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// tpmRack has machines from a sheet: one that is pinned, one that is to be learnt, and a diskless one.
func tpmRack(t *testing.T, pin string) st.Files {
	return rack(0, st.Files{
		"bootstraps/cluster.yaml": "{members: 3, command: 'true'}",
		"sheets/rack.csv": fmt.Sprintf("Name,MAC,TPM EK,Diskless,CA\nnode1,%s,%s,,\nnode2,%s,,no,vendor.pem\nnode3,%s,,TRUE,\n",
			st.MAC(1), pin, st.MAC(2), st.MAC(3)),
		"groups/vendor.pem": st.SelfSigned(t, t.TempDir()).PEM,
		"groups/rack.yaml": "for_each: sheets/rack.csv\nid: '{{.name}}'\nselector: {mac: '{{.mac}}'}\nprofile: node\nbootstrap: cluster\n" +
			"metadata: {hostname: '{{.name}}'}\nrelease: tpm\n" +
			`tpm: {ek: '{{default "" .tpm_ek}}', diskless: '{{default "" .diskless}}', ca: '{{default "" .ca}}'}`,
	})
}

func TestRehearseTakesTPMs(t *testing.T) {
	dir := folder(t, tpmRack(t, sim.NewTPM().Hash()).With(st.Files{
		"profiles/serial.yaml": "{ignition_id: node.yaml, bundles: [pki], boot: {kernel: 'http://images.invalid/vmlinuz', args: " +
			"[ignition.firstboot, 'ignition.config.url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}&serial=${serial:uristring}']}}",
		"groups/serial.yaml": "{selector: {serial: S1}, profile: serial, metadata: {hostname: s}, release: tpm, tpm: {ek: '" + sim.NewTPM().Hash() + "'}}",
	}))
	out := at(t, nil).run("rehearse "+dir, 0, "were not tried", `bootstrap "cluster" is ready`)
	if strings.Count(out, "proved its TPM") != 4 {
		t.Errorf("it printed:\n%s", out)
	}
	if out := at(t, nil).run("render "+dir+" "+st.MAC(1)+" --show-contents", 0, "tpm"); strings.Contains(out, st.Secret) {
		t.Error("render shows a bundle in the config")
	}
}

func TestApprovingATPMShowsBothHashes(t *testing.T) {
	own, other := sim.NewTPM(), sim.NewTPM()
	s := st.Start(t, nil)
	term := at(t, s)
	term.run("apply "+folder(t, tpmRack(t, strings.ToUpper(strings.TrimPrefix(own.Hash(), "sha256:")))), 0)
	term.run("get group node2", 0, "BEGIN CERTIFICATE")
	term.run("machines node1", 0, own.Hash(), "pinned by its group, and not proved")
	term.run("machines node3", 0, "the first that it proves")
	term.run("approve node1", 1, "no TPM waits")

	node := s.Node(st.MAC(1), "127.0.0.1")
	if node.TPM = other; node.Boot(t.Context()) == nil {
		t.Fatal("another TPM was accepted")
	}
	term.run("approve node1", 1, own.Hash(), other.Hash())
	term.run("approve node1 --ip 127.0.0.1", 1, "approve a TPM instead")
	term.run("approve node1 --yes", 0, other.Hash()+" may now have", "old tpm.ek")
	st.Must(t, node.Enrol(t.Context()))
	term.run("machines node1", 0, other.Hash(), "pinned by an operator")
}

func TestCheckOfATPMsSettings(t *testing.T) {
	certificate := st.SelfSigned(t, t.TempDir()).PEM
	der, _ := pem.Decode([]byte(certificate))
	for settings, fault := range map[string]string{
		"release: TPM\ntpm: {ca: vendors/a.crt}":                   "",
		"release: tpm\ntpm: {ca: ../vendors/windows.pem}":          "",
		fmt.Sprintf("release: tpm\ntpm: {ca: %q}", certificate):    "",
		"tpm: {diskless: true}":                                    "protects nothing under release: once",
		"release: tpm\ntpm: {ek: 'sha256:abc'}":                    "tpm.ek: is not a SHA-256",
		"release: tpm\ntpm: {ekk: x}":                              "tpm.ekk: is not a field",
		"release: tpm\ntpm: {ca: lost.pem}":                        "lost.pem, which is no file",
		"release: tpm\ntpm: {ca: ../bundles/pki.yaml}":             "which has no certificate",
		"release: tpm\ntpm: {ca: ../../../../../../../etc/passwd}": "outside the data directory",
		"release: tpm\ntpm: {ca: vendors/large.pem}":               "limit of 256 KiB",
		"release: tpm\ntpm: {ca: vendors/key.pem}":                 "other than a certificate in its block 2",
	} {
		dir := folder(t, rack(1, st.Files{
			"groups/node1.yaml": st.Group(1, "bootstrap: cluster\n"+settings), "groups/vendors/a.crt": string(der.Bytes),
			"vendors/windows.pem":      "\ufeff" + strings.ReplaceAll(certificate+"Its intermediate:\n"+certificate, "\n", "\r\n"),
			"groups/vendors/large.pem": strings.Repeat(certificate, 256<<10/len(certificate)+1),
			"groups/vendors/key.pem":   certificate + "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n",
		}))
		at(t, nil).run("check "+dir, min(1, len(fault)), fault)
	}
	s := st.Start(t, st.Cluster(1))
	st.Contains(t, s.API("PUT", "/groups/g", `{"selector": {"serial": "S"}, "profile": "node", "release": "tpm", "tpm": {"ca": "a.pem"}}`).Body,
		"only a data directory can name a file")
}
