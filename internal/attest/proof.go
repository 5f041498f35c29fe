package attest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/google/go-tpm/tpm2"
)

// challengeLife allows for a slow TPM, and for replicas whose clocks differ.
const challengeLife = 5 * time.Minute

// Verifier makes challenges and checks proofs.
type Verifier struct {
	// Key is secret, and the same at every replica.
	Key []byte
	// Authority is the certificate that nodes are given to trust.
	Authority *x509.Certificate
}

// Prover is who a challenge is for. A proof is void for any other.
type Prover struct {
	// Credential is the MAC address and the key that the node is to have accepted.
	Credential string
	Attempt    int
	EK         EK
	AK         AK
}

// Proof is a node's answer to a challenge. It never has the challenge's secret, which a relay could pass on.
type Proof struct {
	// Expires is the challenge's, in Unix time.
	Expires int64
	// Authority is the file of certificates that the node trusts.
	Authority        []byte
	Quote, Signature []byte
}

func (v Verifier) secret(p Prover, expires int64) []byte {
	mac := hmac.New(sha256.New, v.Key)
	_, _ = fmt.Fprintf(mac, "%q %d %s %x %d", p.Credential, p.Attempt, p.EK.Hash, p.AK.name, expires) // a hash takes all
	return mac.Sum(nil)
}

// Challenge returns a secret that only a TPM with both keys can open, as tpm2_activatecredential reads it.
func (v Verifier) Challenge(p Prover, now time.Time) (sealed []byte, expires int64, _ error) {
	expires = now.Add(challengeLife).Unix()
	object, seed, err := tpm2.CreateCredential(rand.Reader, p.EK.recipient, p.AK.name, v.secret(p, expires))
	if err != nil {
		return nil, 0, errors.New("nothing can be encrypted to its endorsement key")
	}
	const header = "\xba\xdc\xc0\xde\x00\x00\x00\x01"
	return slices.Concat([]byte(header), tpm2.Marshal(tpm2.TPM2BIDObject{Buffer: object}),
		tpm2.Marshal(tpm2.TPM2BEncryptedSecret{Buffer: seed})), expires, nil
}

// binding is what a node has its TPM sign. It does so only for its own key, and for the authority that it has
// checked the server's certificate against. So a relay, which needs an authority of its own, gets no use from it.
func binding(secret []byte, credential string, authority []byte) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "pilotlight proof\n%x\n%x\n%x\n",
		sha256.Sum256(secret), sha256.Sum256([]byte(credential)), sha256.Sum256(authority)))
	return sum[:]
}

// Verify returns the number of times that the TPM has been reset, as it is at each boot. No error may say what
// was expected, as a key that is in no TPM could then sign that.
func (v Verifier) Verify(p Prover, proof Proof, now time.Time) (resets uint32, _ error) {
	quote, err := tpm2.Unmarshal[tpm2.TPMSAttest](proof.Quote)
	// A TPM disguises its count of resets for a key in any other hierarchy.
	primary := nameOf(append(tpm2.PrimaryHandleName(tpm2.TPMRHEndorsement), p.AK.name...))
	switch {
	case now.Unix() > proof.Expires:
		return 0, errors.New("its challenge has expired; if that repeats, check the clocks of the replicas")
	case !v.isOnlyAuthority(proof.Authority):
		return 0, errors.New("the machine trusts another authority than this server's, " +
			"so a host between them may be passing it on")
	case err != nil || quote.Magic != tpm2.TPMGeneratedValue || quote.Type != tpm2.TPMSTAttestQuote:
		return 0, errors.New("it has no quote")
	case !p.AK.signed(proof.Quote, proof.Signature):
		return 0, errors.New("its attestation key has not signed its quote")
	case !hmac.Equal(quote.ExtraData.Buffer, binding(v.secret(p, proof.Expires), p.Credential, proof.Authority)):
		return 0, errors.New("it answers no challenge for this TPM, key, attempt and authority, " +
			"so it may be replayed or passed on")
	case !bytes.Equal(quote.QualifiedSigner.Buffer, primary):
		return 0, errors.New("its attestation key is not a primary key of the endorsement hierarchy")
	}
	return quote.ClockInfo.ResetCount, nil
}

// isOnlyAuthority compares keys, because a certificate that was lost is made again with other bytes. The
// file may have nothing else in it, which curl might read as a second authority.
func (v Verifier) isOnlyAuthority(file []byte) bool {
	block, _ := pem.Decode(file)
	if block == nil || !bytes.Equal(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes})) {
		return false
	}
	trusted, err := x509.ParseCertificate(block.Bytes)
	return err == nil && bytes.Equal(trusted.RawSubjectPublicKeyInfo, v.Authority.RawSubjectPublicKeyInfo)
}

func (k AK) signed(message, signature []byte) bool {
	parsed, err := tpm2.Unmarshal[tpm2.TPMTSignature](signature)
	if err != nil {
		return false
	}
	s, err := parsed.Signature.ECDSA()
	digest := sha256.Sum256(message)
	return err == nil && ecdsa.Verify(k.public, digest[:],
		new(big.Int).SetBytes(s.SignatureR.Buffer), new(big.Int).SetBytes(s.SignatureS.Buffer))
}
