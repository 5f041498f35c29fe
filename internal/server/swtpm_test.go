//go:build e2e

package server_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tpmtest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// prover is a node that runs the scripts which Ignition gave it, against swtpm.
type prover struct {
	*st.Node
	t    *testing.T
	tpm  *tpmtest.TPM
	home string
}

func newProver(t *testing.T, s *st.Server, tpm *tpmtest.TPM) *prover {
	t.Helper()
	p := &prover{s.Node(st.MAC(1), "127.0.0.1"), t, tpm, filepath.Join(t.TempDir(), "home")}
	st.Must(t, p.Ignite(t.Context()))
	files := st.Files{"state/credential": "Authorization: " + p.Credential + "\n"}
	for path, content := range p.Files {
		if name, ours := strings.CutPrefix(path, "/var/lib/pilotlight/"); ours {
			files[name] = content
		}
	}
	st.Write(t, p.home, files)
	return p
}

// edit changes one of its files, as whoever has root on it could.
func (p *prover) edit(name, old, replacement string) {
	p.t.Helper()
	text := st.Read(p.t, filepath.Join(p.home, name))
	st.Contains(p.t, text, old)
	st.Write(p.t, p.home, st.Files{name: strings.ReplaceAll(text, old, replacement)})
}

func (p *prover) prove() error {
	const script = `set -u; source "$1/bin/common.sh"; source "$bin/tpm.sh"; prove "$run/answer" || { cat "$run/answer"; exit 1; }`
	cmd := exec.CommandContext(p.t.Context(), "bash", "-c", script, "agent", p.home)
	cmd.Env = append(os.Environ(), "PILOTLIGHT_RUN="+p.home+"/run", "TPM2TOOLS_TCTI="+p.tpm.TCTI())
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func booted(tpm *tpmtest.TPM) *tpmtest.TPM {
	tpm.Boot()
	return tpm
}

// through has the node's requests go to pass, at a listener that has the certificate of an authority.
func (p *prover) through(s *st.Server, authority *keys.Authority, pass func(route, credential, body string) st.Reply) {
	between := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		reply := pass(r.URL.Path, r.Header.Get("Authorization"), string(body))
		w.WriteHeader(reply.Status)
		_, _ = io.WriteString(w, reply.Body)
	}))
	between.Listener = tls.NewListener(between.Listener, authority.TLSConfig())
	between.Start()
	p.t.Cleanup(between.Close)
	p.edit("config", s.TLSURL, "https://"+between.Listener.Addr().String())
}

func openAuthority(t *testing.T, folder string) *keys.Authority {
	t.Helper()
	authority, err := keys.OpenAuthority(folder)
	st.Must(t, err)
	return authority
}

func postAs(s *st.Server, route, credential, body string) st.Reply {
	return s.Do(http.MethodPost, s.TLSURL+route, body, "Authorization", credential)
}

func TestEachKindOfKeyEnrols(t *testing.T) {
	t.Parallel()
	vendor := tpmtest.NewVendor(t)
	usual, large := vendor.Make("--pcr-banks", "sha1"), vendor.Make("--rsa-keysize", "3072")
	usual.Run("tpm2 changeauth -c o an-owners-password")
	for _, c := range []struct {
		kind string
		tpm  *tpmtest.TPM
		ca   string
	}{{"rsa", usual, vendor.Issuer()}, {"ecc", usual, ""}, {"ecc384", usual, vendor.Issuer()}, {"rsa3072", large, vendor.Issuer()}} {
		s := st.Start(t, st.Cluster(1).With(tpmGroup(fmt.Sprintf("ek: %q, ca: %q", c.tpm.Hash(c.kind), c.ca))))
		node := newProver(t, s, booted(c.tpm))
		expectNothingFor(t, s, node.Node)
		if err := node.prove(); err != nil {
			t.Fatalf("%s: %v", c.kind, err)
		}
		expectSecretFor(t, node.Node)
		st.Must(t, node.prove()) // as if the answer had been lost
	}
}

func TestAVendorsChainIsChecked(t *testing.T) {
	t.Parallel()
	vendor, other := tpmtest.NewVendor(t), tpmtest.NewVendor(t)
	own, foreign, bare := booted(vendor.Make()), booted(other.Make()), booted(tpmtest.New(t))
	s := st.Start(t, st.Cluster(1).With(tpmGroup("ca: vendor.pem")).With(st.Files{"groups/vendor.pem": vendor.Root()}))
	expectRefused(t, newProver(t, s, bare).prove(), bare.Hash("rsa"), "has no certificate")
	expectRefused(t, newProver(t, s, foreign).prove(), foreign.Hash("rsa"), "swtpm-localca", "tpm.ca")
	expectRefused(t, newProver(t, s, own).prove(), "is not accepted") // the root alone lacks the issuer

	// Neither an approval nor another TPM's certificate stands in for it.
	_, err := s.Client().Approve(t.Context(), "node1", wire.Approve{TPM: bare.Hash("rsa")})
	st.Must(t, err)
	issuer, _ := pem.Decode([]byte(vendor.Issuer()))
	store := func(tpm *tpmtest.TPM, index string, data string) {
		file := filepath.Join(t.TempDir(), "data")
		st.Must(t, os.WriteFile(file, []byte(data), 0o600))
		tpm.Run(fmt.Sprintf("tpm2 nvdefine %s -C o -s %d -a 'ownerwrite|authread|no_da'; tpm2 nvwrite %[1]s -C o -i %[3]s", index, len(data), file))
	}
	store(bare, "0x1c00002", own.Run("tpm2 nvread 0x1c00002"))
	expectRefused(t, newProver(t, s, bare).prove(), "a certificate for another key")

	// An intermediate may be in the TPM, over several indexes and with padding.
	store(own, "0x1c00100", string(issuer.Bytes[:600]))
	store(own, "0x1c00101", string(issuer.Bytes[600:])+"\xff\xff\xff")
	_, err = s.Client().Approve(t.Context(), "node1", wire.Approve{TPM: own.Hash("ecc384")})
	st.Must(t, err)
	node := newProver(t, s, own)
	st.Must(t, node.prove())
	expectSecretFor(t, node.Node)
}

func TestAReplayedProofIsRefused(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Cluster(1).With(tpmGroup("")))
	node := newProver(t, s, booted(tpmtest.New(t)))
	// The proof is kept from the server, so that it is as good as new.
	proofs := make(chan string, 1)
	node.through(s, openAuthority(t, s.Config.StatePath), func(route, credential, body string) st.Reply {
		if route == "/node/v1/proof" {
			proofs <- body
			return st.Reply{Status: http.StatusNoContent}
		}
		return postAs(s, route, credential, body)
	})
	st.Must(t, node.prove())
	proof, thief := <-proofs, s.Node(st.MAC(1), "127.0.0.1")
	st.Contains(t, postAs(s, "/node/v1/proof", thief.Credential, proof).Body, "may be replayed")
	expectNothingFor(t, s, thief)

	_, err := s.Client().Reprovision(t.Context(), "node1", wire.Reprovision{})
	st.Must(t, err)
	proof = strings.Replace(proof, "attempt\t1", "attempt\t2", 1)
	st.Contains(t, postAs(s, "/node/v1/proof", node.Credential, proof).Body, "may be replayed")
	expectNothingFor(t, s, node.Node)
}

// The relay has forged the real machine's config, so the machine trusts it, and even gives it its key.
func TestARelayedProofIsRefused(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"as it is", "with the server's authority put in", "from a machine that trusts both"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			tpm := tpmtest.New(t)
			s := st.Start(t, st.Cluster(1).With(tpmGroup("ek: '"+tpm.Hash("rsa")+"'")))
			node, forged := newProver(t, s, booted(tpm)), openAuthority(t, t.TempDir())
			genuine, trusted := node.Files["/var/lib/pilotlight/ca.crt"], string(forged.PEM)
			if way == "from a machine that trusts both" {
				trusted = genuine + trusted
			}
			node.edit("ca.crt", genuine, trusted)
			node.through(s, forged, func(route, credential, body string) st.Reply {
				if way == "with the server's authority put in" {
					body += "authority\t" + base64.StdEncoding.EncodeToString([]byte(genuine)) + "\n"
				}
				return postAs(s, route, credential, body)
			})
			expectRefused(t, node.prove(), "not valid", "pass")
			expectNothingFor(t, s, node.Node)
			st.Must(t, newProver(t, s, tpm).prove())
		})
	}
}

func TestAKeyThatCouldLieIsRefused(t *testing.T) {
	t.Parallel()
	for refusal, edit := range map[string][2]string{
		"not a restricted signing key": {"|restricted|sign", "|sign"},
		"may exist outside its TPM":    {"'fixedtpm|fixedparent|", "'"},
		// Its count of resets would be at random, and so might pass for a later boot's.
		"not a primary key of the endorsement hierarchy": {"createprimary -C e", "createprimary -C o"},
	} {
		s := st.Start(t, st.Cluster(1).With(tpmGroup("")))
		node := newProver(t, s, booted(tpmtest.New(t)))
		node.edit("bin/tpm.sh", edit[0], edit[1])
		expectRefused(t, node.prove(), refusal)
		expectNothingFor(t, s, node.Node)
	}
}

func TestAnotherTPMCannotUseTheMachinesKey(t *testing.T) {
	t.Parallel()
	own := tpmtest.New(t)
	public := own.Run("tpm2 createek -G rsa -c ek.ctx -u ek >/dev/null; base64 -w 0 ek")
	s := st.Start(t, st.Cluster(1).With(tpmGroup("ek: '"+own.Hash("rsa")+"'")))
	twin := newProver(t, s, booted(tpmtest.New(t)))
	twin.edit("bin/tpm.sh", `$(encoded "$1.public")`, public)
	expectRefused(t, twin.prove(), "cannot use its TPM")
	// It cannot open the challenge, so it guesses.
	twin.edit("bin/tpm.sh", `open_challenge "${challenge[kind]}"`, `: >"$keys/secret"`)
	expectRefused(t, twin.prove(), "answers no challenge")
	expectNothingFor(t, s, twin.Node)
}

func TestADisklessMachineEnrolsOnceInEachBoot(t *testing.T) {
	t.Parallel()
	tpm := tpmtest.NewVendor(t).Make()
	s := st.Start(t, st.Cluster(1).With(tpmGroup("diskless: true, ek: '"+tpm.Hash("ecc384")+"'")))
	var last *prover
	for range 5 { // swtpm locks after three guesses, and this kind of key could take a power cut for one
		first, second := newProver(t, s, booted(tpm)), newProver(t, s, tpm)
		st.Must(t, first.prove())
		expectRefused(t, second.prove(), "in this boot already")
		expectNothingFor(t, s, second.Node)
		expectSecretFor(t, first.Node)
		if last != nil {
			expectNothingFor(t, s, last.Node)
		}
		last = first
	}
	st.Contains(t, tpm.Run("tpm2 getcap properties-variable"), "TPM2_PT_LOCKOUT_COUNTER: 0x0\n")

	tpm.Run("tpm2 clear")
	cleared := newProver(t, s, booted(tpm))
	expectRefused(t, cleared.prove(), "if the TPM was cleared, run pilotlight reprovision")
	_, err := s.Client().Reprovision(t.Context(), "node1", wire.Reprovision{})
	st.Must(t, err)
	st.Must(t, cleared.prove())
}

func TestATPMThatCannotProveSaysWhy(t *testing.T) {
	t.Parallel()
	s, tpm := st.Start(t, st.Cluster(1).With(tpmGroup(""))), booted(tpmtest.New(t))
	node := newProver(t, s, tpm)
	tpm.Run("tpm2 hierarchycontrol -C p ehEnable clear")
	expectRefused(t, node.prove(), "endorsement hierarchy is off")
	booted(tpm).Run("tpm2 changeauth -c e a-password")
	expectRefused(t, node.prove(), "endorsement password", "clear the TPM")
	tpm.Off()
	expectRefused(t, node.prove(), "cannot use its TPM", "tcti")
	booted(tpm).Run("tpm2 clear")
	st.Must(t, node.prove())
}

func TestAnotherReplicaFinishesAProof(t *testing.T) {
	t.Parallel()
	files := st.Cluster(1).With(tpmGroup(""))
	first := st.New(t, files)
	first.UseEtcd(etcdtest.Start(t, "http").URL)
	first.Start()
	node, authority := newProver(t, first, booted(tpmtest.New(t))), openAuthority(t, first.Config.KeyPath)
	// This one has only the authority's key, and makes a certificate with other bytes.
	second := first.Replica(files)
	second.Config.KeyPath = filepath.Join(t.TempDir(), "keys")
	st.Must(t, errors.Join(os.CopyFS(second.Config.KeyPath, os.DirFS(first.Config.KeyPath)), os.Remove(second.Config.KeyPath+"/ca.crt")))
	second.Start()
	var mu sync.Mutex
	var routes []string
	node.through(first, authority, func(route, credential, body string) st.Reply {
		mu.Lock()
		defer mu.Unlock()
		if routes = append(routes, route); len(routes) == 1 {
			defer first.Stop()
			return postAs(first, route, credential, body)
		}
		return postAs(second, route, credential, body)
	})
	st.Must(t, node.prove())
	node.MoveTo(second.Endpoints)
	expectSecretFor(t, node.Node)
	if !slices.Equal(routes, []string{"/node/v1/challenge", "/node/v1/proof"}) {
		t.Errorf("it asked for %v", routes)
	}
}
