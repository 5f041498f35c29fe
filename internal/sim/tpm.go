package sim

import (
	"context"
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-tpm/tpm2"
)

// TPM stands in for a machine's, with keys that are only in memory.
type TPM struct {
	// Resets counts its machine's boots.
	Resets uint32

	ek *ecdh.PrivateKey
	ak *ecdsa.PrivateKey
}

// NewTPM returns one with keys of its own.
func NewTPM() *TPM {
	ek, _ := ecdh.P256().GenerateKey(rand.Reader) // whose source of randomness cannot fail
	ak, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return &TPM{ek: ek, ak: ak}
}

// Hash returns what pins it.
func (t *TPM) Hash() string {
	der, _ := x509.MarshalPKIXPublicKey(t.ek.PublicKey()) // it knows that curve
	return fmt.Sprintf("sha256:%x", sha256.Sum256(der))
}

// publicArea returns a key as a TPM describes it. The point is 4, X and Y.
func publicArea(point []byte, signs bool) tpm2.TPMTPublic {
	area := tpm2.ECCEKTemplate
	area.ObjectAttributes.Decrypt, area.ObjectAttributes.SignEncrypt = !signs, signs
	area.Unique = tpm2.NewTPMUPublicID(tpm2.TPMAlgECC, &tpm2.TPMSECCPoint{
		X: tpm2.TPM2BECCParameter{Buffer: point[1:33]}, Y: tpm2.TPM2BECCParameter{Buffer: point[33:]}})
	return area
}

func nameOf(data []byte) []byte {
	sum := sha256.Sum256(data)
	return append([]byte{0, byte(tpm2.TPMAlgSHA256)}, sum[:]...)
}

// sized splits off bytes that follow their length.
func sized(data []byte) (first, rest []byte) {
	if len(data) < 2 || len(data)-2 < int(binary.BigEndian.Uint16(data)) {
		return nil, nil
	}
	end := 2 + int(binary.BigEndian.Uint16(data))
	return data[2:end], data[end:]
}

// activate opens a challenge for the key that has the name, as TPM2_ActivateCredential does.
func (t *TPM) activate(challenge, name []byte) ([]byte, error) {
	object, rest := sized(challenge[min(8, len(challenge)):])
	point, _ := sized(rest)
	x, rest := sized(point)
	y, _ := sized(rest)
	theirs, err := ecdh.P256().NewPublicKey(append([]byte{4}, append(padded(x), padded(y)...)...))
	if err != nil {
		return nil, errors.New("its TPM cannot read the challenge")
	}
	shared, _ := t.ek.ECDH(theirs) // both are on one curve
	seed := tpm2.KDFe(crypto.SHA256, shared, "IDENTITY", x, t.ek.PublicKey().Bytes()[1:33], 256)
	block, _ := aes.NewCipher(tpm2.KDFa(crypto.SHA256, seed, "STORAGE", name, nil, 128)) // that is a size of its keys
	_, encrypted := sized(object)
	//nolint:staticcheck // a TPM's mode is CFB
	cipher.NewCFBDecrypter(block, make([]byte, aes.BlockSize)).XORKeyStream(encrypted, encrypted)
	secret, _ := sized(encrypted)
	return secret, nil
}

func padded(coordinate []byte) []byte {
	return append(make([]byte, max(0, 32-len(coordinate))), coordinate...)
}

// Prove does the node's part in a proof. It has the files that Ignition wrote, and posts a body to a node's route.
func (t *TPM) Prove(files map[string]string, credential string, post func(route, body string) (string, error)) error {
	encode := base64.StdEncoding.EncodeToString
	point, _ := t.ak.PublicKey.Bytes() // it is on its curve
	ak, authority := publicArea(point, true), []byte(files[nodeDir+"ca.crt"])
	offer := files[nodeDir+"config"] + fmt.Sprintf("ek\tecc %s\nak\t%s\n",
		encode(tpm2.Marshal(tpm2.New2B(publicArea(t.ek.PublicKey().Bytes(), false)))), encode(tpm2.Marshal(tpm2.New2B(ak))))
	answer, err := post("challenge", offer)
	if err != nil {
		return err
	}
	name := nameOf(tpm2.Marshal(ak))
	challenge, _ := base64.StdEncoding.DecodeString(Field(answer, "challenge")) // activate refuses what is left
	secret, err := t.activate(challenge, name)
	if err != nil {
		return err
	}
	bound := sha256.Sum256(fmt.Appendf(nil, "pilotlight proof\n%x\n%x\n%x\n", sha256.Sum256(secret),
		sha256.Sum256([]byte(strings.TrimPrefix(credential, "Bearer "))), sha256.Sum256(authority)))
	quote := tpm2.Marshal(tpm2.TPMSAttest{
		Magic: tpm2.TPMGeneratedValue, Type: tpm2.TPMSTAttestQuote, ExtraData: tpm2.TPM2BData{Buffer: bound[:]},
		QualifiedSigner: tpm2.TPM2BName{Buffer: nameOf(append(tpm2.PrimaryHandleName(tpm2.TPMRHEndorsement), name...))},
		ClockInfo:       tpm2.TPMSClockInfo{ResetCount: t.Resets},
		Attested:        tpm2.NewTPMUAttest(tpm2.TPMSTAttestQuote, &tpm2.TPMSQuoteInfo{}),
	})
	digest := sha256.Sum256(quote)
	r, s, err := ecdsa.Sign(rand.Reader, t.ak, digest[:])
	if err != nil {
		return err
	}
	signature := tpm2.Marshal(tpm2.TPMTSignature{SigAlg: tpm2.TPMAlgECDSA, Signature: tpm2.NewTPMUSignature(
		tpm2.TPMAlgECDSA, &tpm2.TPMSSignatureECC{Hash: tpm2.TPMAlgSHA256,
			SignatureR: tpm2.TPM2BECCParameter{Buffer: r.Bytes()}, SignatureS: tpm2.TPM2BECCParameter{Buffer: s.Bytes()}})})
	_, err = post("proof", offer+fmt.Sprintf("expires\t%s\nauthority\t%s\nquote\t%s\nsignature\t%s\n",
		Field(answer, "expires"), encode(authority), encode(quote), encode(signature)))
	return err
}

// enrol proves its TPM if its config has an attempt in place of a ticket.
func (m *Machine) enrol(ctx context.Context) error {
	if m.system.setting("attempt") != "" {
		return m.prove(ctx)
	}
	_, err := m.call(ctx, http.MethodPost, "enrol", m.system.files[nodeDir+"config"])
	return err
}

func (m *Machine) prove(ctx context.Context) error {
	if m.TPM == nil {
		return errors.New("it has no TPM")
	}
	err := m.TPM.Prove(m.system.files, m.credential, func(route, body string) (string, error) {
		return m.call(ctx, http.MethodPost, route, body)
	})
	if err == nil {
		m.did("proved its TPM")
	}
	return err
}
