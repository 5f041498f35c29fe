package groups

import (
	"regexp"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/attest"
)

// TPM says which TPM a machine must prove under ReleaseTPM.
type TPM struct {
	// EK is the hash of its endorsement key. Without it, the first that is proved is pinned.
	EK string `json:"ek,omitempty"`
	// CA has the certificates, in PEM, of which one must vouch for that key. In a data directory it
	// may name a file, and the reader puts the certificates in its place.
	CA string `json:"ca,omitempty"`
	// Diskless lets the machine enrol once at each boot.
	Diskless bool `json:"diskless,omitempty"`
}

// Pin returns EK as ReadFingerprint spells it.
func (t TPM) Pin() string { return ReadFingerprint(t.EK) }

// NamesFile reports whether CA is the name of a file.
func (t TPM) NamesFile() bool {
	return t.CA != "" && !strings.Contains(t.CA, "\n") && !strings.Contains(t.CA, "-----")
}

// fingerprint also matches what openssl and browsers print.
var fingerprint = regexp.MustCompile(`^(?:sha-?256(?:fingerprint=)?)?([0-9a-f]{64})$`)

// ReadFingerprint returns a SHA-256 as "sha256:" and its digits in lower case, or "" for anything else.
func ReadFingerprint(text string) string {
	text = strings.ReplaceAll(strings.Join(strings.Fields(strings.ToLower(text)), ""), ":", "")
	if digits := fingerprint.FindStringSubmatch(text); digits != nil {
		return "sha256:" + digits[1]
	}
	return ""
}

// Check calls fault for everything that is wrong with it in a group that has the policy.
func (t TPM) Check(policy Release, fault func(field, message string)) {
	if t != (TPM{}) && policy != ReleaseTPM {
		fault("tpm", "protects nothing under release: "+string(policy)+"; write release: tpm, or remove it")
	}
	if t.EK != "" && t.Pin() == "" {
		fault("tpm.ek", "is not a SHA-256; write sha256: and 64 hex digits, as the machine's page shows them")
	}
	if t.CA != "" && !t.NamesFile() {
		if _, err := attest.ReadVendors(t.CA); err != nil {
			fault("tpm.ca", err.Error())
		}
	}
}
