package web

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-tpm/tpm2"

	"github.com/pilotlight-boot/pilotlight/internal/attest"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
)

const sampleCredential = "52:54:00:00:00:01/a-key"

func proverOf(o offer, ek int) attest.Prover {
	return attest.Prover{Credential: sampleCredential, Attempt: 1, EK: o.eks[ek], AK: o.ak}
}

// sampleProof returns a valid proof for a challenge that was made at a time.
func sampleProof(t testing.TB, at time.Time) (authority *keys.Authority, proof string) {
	authority, err := keys.OpenAuthority(t.TempDir())
	files := map[string]string{"/var/lib/pilotlight/ca.crt": string(authority.PEM), "/var/lib/pilotlight/config": "query\ta=b\nattempt\t1\n"}
	err = errors.Join(err, sim.NewTPM().Prove(files, sampleCredential, func(_, body string) (string, error) {
		o, err := parseOffer(body)
		if proof = body; err != nil {
			return "", err
		}
		sealed, expires, err := authority.Verifier().Challenge(proverOf(o, 0), at)
		return fmt.Sprintf("expires\t%d\nchallenge\t%s\n", expires, base64.StdEncoding.EncodeToString(sealed)), err
	}))
	if err != nil {
		t.Fatal(err)
	}
	return authority, proof
}

func TestAProofIsVoidOnceItIsOldOrAltered(t *testing.T) {
	now := time.Now()
	authority, body := sampleProof(t, now)
	verify := func(at time.Time, alter func(*attest.Proof)) error {
		o, err := parseOffer(body)
		alter(&o.proof)
		_, invalid := authority.Verifier().Verify(proverOf(o, 0), o.proof, at)
		return errors.Join(err, invalid)
	}
	if err := verify(now.Add(4*time.Minute), func(*attest.Proof) {}); err != nil {
		t.Fatal(err)
	}
	late := now.Add(6 * time.Minute)
	if verify(late, func(*attest.Proof) {}) == nil || verify(late, func(p *attest.Proof) { p.Expires += 3600 }) == nil {
		t.Error("it is accepted after six minutes")
	}
	o, _ := parseOffer(body)
	for i := range o.proof.Quote {
		if verify(now, func(p *attest.Proof) { p.Quote[i]++ }) == nil {
			t.Errorf("it is accepted with byte %d of its quote changed", i)
		}
	}
}

// tryOffer does all that the server does with a body, and checks what it would keep or accept.
func tryOffer(t *testing.T, authority *keys.Authority, valid offer, body string) {
	o, err := parseOffer(body)
	if err != nil || o.lacks != "" {
		if len(o.detail) > maxFound || strings.ContainsFunc(o.detail, unicode.IsControl) {
			t.Errorf("kept %q", o.detail)
		}
		return
	}
	now, vendors := time.Unix(valid.proof.Expires, 0), string(authority.PEM)
	i := o.choose(lifecycle.Terms{CA: vendors}, now)
	_, _, _ = authority.Verifier().Challenge(proverOf(o, i), now) // which may fail, and may not panic
	if err := o.eks[i].CheckVendor(vendors, o.chain, now); err == nil || len(err.Error()) > 3*maxMessage || strings.ContainsFunc(err.Error(), unicode.IsControl) {
		t.Errorf("its vendor's check gives %q", err)
	}
	_, err = authority.Verifier().Verify(proverOf(o, 0), o.proof, now)
	if err == nil && (o.eks[0].Hash != valid.eks[0].Hash || !bytes.Equal(o.proof.Quote, valid.proof.Quote)) {
		t.Error("it is accepted with another key or quote")
	}
}

func FuzzOffer(f *testing.F) {
	authority, body := sampleProof(f, time.Now())
	valid, _ := parseOffer(body)
	f.Add(body)
	f.Add("lacks\tfailed\ndetail\tit is \x1b[1m hot\n")
	f.Fuzz(func(t *testing.T, body string) { tryOffer(t, authority, valid, body) })
}

// FuzzProof reaches the parsers of the binary parts, which base64 keeps from FuzzOffer.
func FuzzProof(f *testing.F) {
	authority, body := sampleProof(f, time.Now())
	valid, _ := parseOffer(body)
	part := func(name string) []byte {
		data, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(sim.Field(body, name), "ecc "))
		return data
	}
	rsaKey, modulus := tpm2.RSAEKTemplate, append(bytes.Repeat([]byte{0xc5}, 255), 1)
	rsaKey.Unique = tpm2.NewTPMUPublicID(tpm2.TPMAlgRSA, &tpm2.TPM2BPublicKeyRSA{Buffer: modulus})
	other, _ := keys.OpenAuthority(f.TempDir())
	own := other.Verifier().Authority
	signer, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{NotAfter: own.NotAfter}, &x509.Certificate{Subject: own.Subject},
		&rsa.PublicKey{N: new(big.Int).SetBytes(modulus), E: 65537}, signer)
	if err != nil {
		f.Fatal(err)
	}
	for _, ek := range [][]byte{part("ek"), tpm2.Marshal(tpm2.New2B(rsaKey))} {
		f.Add(ek, certificate, own.Raw, part("ak"), part("quote"), part("signature"), []byte(nil))
	}
	f.Fuzz(func(t *testing.T, ek, certificate, chain, ak, quote, signature, trusted []byte) {
		if len(trusted) == 0 { // each of the fuzzer's processes has its own
			trusted = authority.PEM
		}
		encode := base64.StdEncoding.EncodeToString
		tryOffer(t, authority, valid, fmt.Sprintf("ek\tkind %s %s\nchain\t%s\nak\t%s\nquote\t%s\nsignature\t%s\nauthority\t%s\nexpires\t%d\n",
			encode(ek), encode(certificate), encode(chain), encode(ak), encode(quote), encode(signature), encode(trusted), valid.proof.Expires))
	})
}
