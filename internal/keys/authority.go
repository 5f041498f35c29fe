package keys

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotlight-boot/pilotlight/internal/attest"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

// Authority is the certificate authority of the server's TLS listeners.
type Authority struct {
	PEM []byte // its certificate

	pair    tls.Certificate
	secret  []byte
	leafKey *ecdsa.PrivateKey
	leaves  *lru.Cache[string, *tls.Certificate]
}

// OpenAuthority reads the authority in the folder, and makes a missing certificate again from the key.
// It creates a key only if the folder has neither file, because nodes may trust a certificate that is there.
func OpenAuthority(folder string) (*Authority, error) {
	if !statedir.HasAuthority(folder) {
		if err := createKey(folder); err != nil {
			return nil, fmt.Errorf("make the certificate authority: %w", err)
		}
	}
	pair, err := loadPair(folder)
	if err != nil {
		return nil, fmt.Errorf("read the certificate authority in %s: %w; restore %s and %s from a backup, "+
			"as enrolled machines trust no other", folder, err, statedir.AuthorityFile, statedir.AuthorityKeyFile)
	}
	a := &Authority{PEM: encodePEM("CERTIFICATE", pair.Leaf.Raw), pair: pair}
	if a.secret, err = x509.MarshalPKCS8PrivateKey(pair.PrivateKey); err != nil {
		return nil, err
	}
	a.leaves, _ = lru.New[string, *tls.Certificate](256) // fails only for a size below one
	a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return a, err
}

func createKey(folder string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(folder, statedir.AuthorityKeyFile), encodePEM("PRIVATE KEY", der))
}

// loadPair reads the authority's files, and writes the certificate if it is missing or empty.
func loadPair(folder string) (tls.Certificate, error) {
	key, err := os.ReadFile(filepath.Join(folder, statedir.AuthorityKeyFile))
	if err != nil {
		return tls.Certificate{}, err
	}
	certFile := filepath.Join(folder, statedir.AuthorityFile)
	cert, err := os.ReadFile(certFile)
	if !statedir.Exists(certFile) || err == nil && len(bytes.TrimSpace(cert)) == 0 {
		if cert, err = selfSign(key); err == nil {
			err = durable.WriteFile(certFile, cert)
		}
	}
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// selfSign returns a certificate for the key. Every such certificate has the same name and public key,
// so a node that trusts an earlier one accepts what this one signs.
func selfSign(keyPEM []byte) ([]byte, error) {
	var parsed any
	if block, _ := pem.Decode(keyPEM); block != nil {
		parsed, _ = x509.ParsePKCS8PrivateKey(block.Bytes) // an invalid key is no ECDSA key either
	}
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return nil, fmt.Errorf("%s is missing or empty, and %s contains no ECDSA key in PKCS #8 to make it from",
			statedir.AuthorityFile, statedir.AuthorityKeyFile)
	}
	template := alwaysValid("Pilotlight authority")
	template.IsCA, template.BasicConstraintsValid, template.MaxPathLenZero = true, true, true
	template.KeyUsage = x509.KeyUsageCertSign
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return encodePEM("CERTIFICATE", cert), err
}

// Roots returns a pool that trusts only this authority.
func (a *Authority) Roots() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.pair.Leaf)
	return pool
}

// Derive returns 32 bytes that only those with the authority's key can know.
func (a *Authority) Derive(purpose string) []byte {
	key, _ := hkdf.Key(sha256.New, a.secret, nil, "pilotlight "+purpose, 32) // fails only for a far longer key
	return key
}

// StoreKey returns the key that encrypts what replicas keep in etcd.
func (a *Authority) StoreKey() []byte { return a.Derive("store") }

// DigestKey returns the key for the digests of secrets, which stops those who see one from confirming a guess.
// Terraform keeps such digests in its state, so the key must never change.
func (a *Authority) DigestKey() []byte { return a.Derive("digests") }

// Verifier returns what checks the proofs of TPMs.
func (a *Authority) Verifier() attest.Verifier {
	return attest.Verifier{Key: a.Derive("challenges"), Authority: a.pair.Leaf}
}

// alwaysValid returns a certificate that is valid whatever a board's clock says.
func alwaysValid(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// TLSConfig returns a listener's configuration. Its certificate names the given hosts, and the address and
// host name that each client asked for, so it stays valid when the server's addresses change.
func (a *Authority) TLSConfig(hosts ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			local, _, _ := net.SplitHostPort(hello.Conn.LocalAddr().String())
			local, _, _ = strings.Cut(local, "%")
			return a.leaf(append(slices.Clone(hosts), local, hello.ServerName))
		},
	}
}

func (a *Authority) leaf(hosts []string) (*tls.Certificate, error) {
	key := strings.Join(hosts, " ")
	if leaf, ok := a.leaves.Get(key); ok {
		return leaf, nil
	}
	template := alwaysValid("Pilotlight")
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if host != "" {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, a.leafKey.Public(), a.pair.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	leaf := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}
	a.leaves.Add(key, leaf)
	return leaf, nil
}
