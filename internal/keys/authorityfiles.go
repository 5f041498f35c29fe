package keys

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
)

// HasAuthority reports whether the folder has either of the authority's files, even an invalid one.
func HasAuthority(folder string) bool {
	return Exists(filepath.Join(folder, AuthorityKeyFile)) || Exists(filepath.Join(folder, AuthorityFile))
}

// Exists is false only for a name that is certainly free. A dangling link counts as a file,
// as its target may be on a volume that is not mounted yet.
func Exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, os.ErrNotExist)
}

// loadPair reads the authority's files, and writes those that it safely can.
// It never writes over a key, nor makes one for a certificate that nodes may trust.
func loadPair(folder string) (tls.Certificate, error) {
	certFile, keyFile := filepath.Join(folder, AuthorityFile), filepath.Join(folder, AuthorityKeyFile)
	if !HasAuthority(folder) {
		if err := createKey(keyFile); err != nil {
			return tls.Certificate{}, fmt.Errorf("make the certificate authority: %w", err)
		}
	}
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return tls.Certificate{}, errUnusable(folder, err)
	}
	cert, err := os.ReadFile(certFile)
	if !Exists(certFile) || err == nil && len(bytes.TrimSpace(cert)) == 0 {
		if cert, err = certify(key); err != nil {
			return tls.Certificate{}, errUnusable(folder, err)
		}
		err = durable.WriteFile(certFile, cert)
	}
	if err != nil {
		return tls.Certificate{}, errUnusable(folder, err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return pair, errUnusable(folder, err)
	}
	return pair, nil
}

func errUnusable(folder string, cause error) error {
	return fmt.Errorf("read the certificate authority in %s: %w; restore %s and %s from a backup, as enrolled machines trust no other",
		folder, cause, AuthorityFile, AuthorityKeyFile)
}

func createKey(file string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return durable.WriteFile(file, encodePEM("PRIVATE KEY", der))
}

// certify returns a self-signed certificate for the key. Every such certificate has the same
// name and public key, so a node that trusts an earlier one accepts what this one signs.
func certify(keyPEM []byte) ([]byte, error) {
	errForeign := fmt.Errorf("%s is missing or empty, and %s holds no ECDSA key in PKCS #8 to make it from", AuthorityFile, AuthorityKeyFile)
	block, _ := pem.Decode(keyPEM)
	if block == nil {
		return nil, errForeign
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes) // an invalid one is no ECDSA key either
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errForeign
	}
	template := timeless("Pilotlight authority")
	template.IsCA, template.BasicConstraintsValid, template.MaxPathLenZero = true, true, true
	template.KeyUsage = x509.KeyUsageCertSign
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return encodePEM("CERTIFICATE", cert), err
}
