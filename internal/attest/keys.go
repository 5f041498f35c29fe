// Package attest checks that a node has a TPM 2.0, and which one. It keeps nothing between a challenge and its
// proof, so any replica can finish what another began.
package attest

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/google/go-tpm/tpm2"
)

// EK is an endorsement key, which a TPM keeps for life. It can only decrypt.
type EK struct {
	// Hash is "sha256:" and the digest of the key in PKIX DER.
	Hash string

	public      crypto.PublicKey
	recipient   tpm2.LabeledEncapsulationKey
	certificate []byte
}

// AK is an attestation key: one that its TPM lets sign only what the TPM itself says.
type AK struct {
	public *ecdsa.PublicKey
	// name is the digest of the key with its attributes. A TPM opens a challenge only if it has a key of that name.
	name []byte
}

// readPublic reads a TPM2B_PUBLIC that has no byte to spare, so that it has only one name.
func readPublic(data []byte) (*tpm2.TPMTPublic, crypto.PublicKey, error) {
	if len(data) < 2 {
		return nil, nil, errors.New("it is empty")
	}
	area, err := tpm2.Unmarshal[tpm2.TPMTPublic](data[2:])
	if err != nil || !bytes.Equal(tpm2.Marshal(tpm2.New2B(*area)), data) {
		return nil, nil, errors.New("it is not a TPM's public key")
	}
	key, err := tpm2.Pub(*area)
	if err != nil {
		return nil, nil, errors.New("it is neither RSA nor on a NIST curve")
	}
	return area, key, nil
}

// ParseEK reads a key as tpm2-tools write it. The certificate is as the TPM stores it, and may be empty.
func ParseEK(public, certificate []byte) (EK, error) {
	area, key, err := readPublic(public)
	if err != nil {
		return EK{}, err
	}
	if k, isRSA := key.(*rsa.PublicKey); isRSA && (k.N.BitLen() < 2048 || k.N.BitLen() > 4096) {
		return EK{}, errors.New("it does not have from 2,048 to 4,096 bits")
	}
	der, err := x509.MarshalPKIXPublicKey(key)
	recipient, unusable := tpm2.ImportEncapsulationKey(area)
	if err != nil || unusable != nil {
		return EK{}, errors.New("nothing can be encrypted to it")
	}
	return EK{fmt.Sprintf("sha256:%x", sha256.Sum256(der)), key, recipient, certificate}, nil
}

// ParseAK reads a key as tpm2-tools write it. It refuses one that could leave its TPM, or sign a forged quote.
func ParseAK(public []byte) (AK, error) {
	area, key, err := readPublic(public)
	if err != nil {
		return AK{}, err
	}
	signer, isECC := key.(*ecdsa.PublicKey)
	switch is := area.ObjectAttributes; {
	case !is.Restricted || !is.SignEncrypt || is.Decrypt:
		return AK{}, errors.New("it is not a restricted signing key")
	case !is.FixedTPM || !is.FixedParent || !is.SensitiveDataOrigin:
		return AK{}, errors.New("it may exist outside its TPM")
	case !isECC || area.NameAlg != tpm2.TPMAlgSHA256:
		return AK{}, errors.New("it is not an ECC key with a SHA-256 name")
	}
	return AK{signer, nameOf(public[2:])}, nil
}

// nameOf returns a TPM's name for some bytes: the id of SHA-256, and their digest.
func nameOf(data []byte) []byte {
	sum := sha256.Sum256(data)
	return append([]byte{0, byte(tpm2.TPMAlgSHA256)}, sum[:]...)
}
