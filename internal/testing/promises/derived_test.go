package promises_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// These values are worked out again at each start, and must equal what an earlier version got.

// Another key would leave etcd's journal unreadable, or split the replicas during an upgrade. Terraform
// states contain digests that were made with the third.
func TestAnAuthorityGivesTheSameKeys(t *testing.T) {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), bytes.Repeat([]byte{1}, 32))
	st.Must(t, err)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	st.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	st.Must(t, err)
	folder := t.TempDir()
	st.Write(t, folder, st.Files{
		"ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		"ca.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	})
	authority, err := keys.OpenAuthority(folder)
	st.Must(t, err)
	if got := fmt.Sprintf("%.8x %.8x %.8x", authority.StoreKey(), authority.Derive("peers"), authority.DigestKey()); got != "36473db33448cca9 1c849adc1a48b974 7c7c02f1ed29719b" {
		t.Errorf("the keys now begin %s", got)
	}
}

// With another digest, an upgraded replica would disagree with the rest, and go out of service. So a new field
// of a definition must be omitempty.
func TestADataDirectoryHasTheSameDigest(t *testing.T) {
	folder := t.TempDir()
	st.Write(t, folder, st.Files{
		"groups/g.yaml":     "{selector: {mac: '52:54:00:00:00:01'}, profile: p, metadata: {n: 1.50, l: [a]}, bootstrap: b}",
		"profiles/p.yaml":   "{boot: {kernel: '${images.k}'}, images: {k: {url: 'https://example.com/k', sha256: " + st.Digest("k") + "}}, bundles: [f]}",
		"bundles/f.yaml":    "{directories: [{path: /d}], files: [{path: /f, content: a, mode: '0600'}, {path: /t, tree: {x: {content: b}}}], script: 'true'}",
		"bootstraps/b.yaml": "{members: 1, command: 'true'}",
		"generic/t":         "text",
	})
	set := datadir.Load(t.Context(), datadir.Dir{Path: folder})
	if got := set.Objects.Digest([]byte("a key")); got != "ce38d627627efe129085f368" || len(set.Faults) > 0 {
		t.Errorf("its digest is now %s, with faults %v", got, set.Faults)
	}
}
