package keys

import (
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
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const cachedLeaves = 256

// Authority vouches for the server's TLS listeners.
type Authority struct {
	// PEM is its certificate.
	PEM []byte

	pair    tls.Certificate
	secret  []byte
	leafKey *ecdsa.PrivateKey
	leaves  *lru.Cache[string, *tls.Certificate]
}

// OpenAuthority reads the authority in the folder. It makes one only if the folder has neither
// of its files, and makes a missing certificate again from the key.
func OpenAuthority(folder string) (*Authority, error) {
	pair, err := loadPair(folder)
	if err != nil {
		return nil, err
	}
	a := &Authority{PEM: encodePEM("CERTIFICATE", pair.Leaf.Raw), pair: pair}
	if a.secret, err = x509.MarshalPKCS8PrivateKey(pair.PrivateKey); err != nil {
		return nil, err
	}
	a.leaves, _ = lru.New[string, *tls.Certificate](cachedLeaves) // fails only for a size below one
	a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return a, err
}

// Roots returns a pool that trusts it alone.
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

// StoreKey encrypts what replicas keep in etcd.
func (a *Authority) StoreKey() []byte { return a.Derive("store") }

// timeless returns a certificate that is valid whatever a board's clock says.
func timeless(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// TLSConfig returns a listener's configuration. Its certificate names the
// address and the host name that each client asked for, and the given hosts, so
// it stays right when the server's addresses change.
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
	template := timeless("Pilotlight")
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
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
