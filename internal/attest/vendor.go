package attest

import (
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// MaxVendorBytes is room for about a hundred certificates.
const MaxVendorBytes = 256 << 10

// vendors saves reading the same certificates for each of a rack's groups.
var vendors, _ = lru.New[string, *x509.CertPool](16) // fails only for a size below one

// ReadVendors reads the certificates, in PEM, of the authorities that may vouch for a TPM.
func ReadVendors(text string) (*x509.CertPool, error) {
	if len(text) > MaxVendorBytes {
		return nil, fmt.Errorf("is over the limit of %d KiB; keep only the certificates of your TPMs' vendors",
			MaxVendorBytes>>10)
	}
	if pool, found := vendors.Get(text); found {
		return pool, nil
	}
	pool, count := x509.NewCertPool(), 0
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		count++
		authority, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("has something other than a certificate in its block %d; remove that", count)
		}
		pool.AddCert(authority)
	}
	if count == 0 {
		return nil, errors.New("has no certificate; give the vendor's in PEM, from its BEGIN line to its END line")
	}
	vendors.Add(text, pool)
	return pool, nil
}

// maxChain bounds the signatures that a stranger can have the server check.
const maxChain = 8

// certificatesIn reads what a TPM stores: certificates in DER, one after another, and then padding.
func certificatesIn(data []byte) (all []*x509.Certificate) {
	for len(all) < maxChain {
		var one asn1.RawValue
		rest, err := asn1.Unmarshal(data, &one)
		if err != nil {
			return all
		}
		certificate, err := x509.ParseCertificate(one.FullBytes)
		if err != nil {
			return all
		}
		all, data = append(all, certificate), rest
	}
	return all
}

// CheckVendor says why none of the authorities vouches for the key. chain has the TPM's own intermediates, if any.
func (k EK) CheckVendor(authorities string, chain []byte, now time.Time) error {
	roots, err := ReadVendors(authorities)
	if err != nil {
		return err
	}
	own := certificatesIn(k.certificate)
	if len(own) == 0 {
		return errors.New("has no certificate that can be read")
	}
	leaf := own[0]
	if key, ok := leaf.PublicKey.(interface{ Equal(crypto.PublicKey) bool }); !ok || !key.Equal(k.public) {
		return errors.New("has a certificate for another key")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, intermediate := range certificatesIn(chain) {
		options.Intermediates.AddCert(intermediate)
	}
	// A TPM's maker and model are in a kind of alternative name that Go does not read.
	alternativeName := asn1.ObjectIdentifier{2, 5, 29, 17}
	leaf.UnhandledCriticalExtensions = slices.DeleteFunc(leaf.UnhandledCriticalExtensions, alternativeName.Equal)
	if _, err := leaf.Verify(options); err != nil {
		return fmt.Errorf("has a certificate from %.100q that is not accepted (%.150q)", leaf.Issuer, err.Error())
	}
	return nil
}
