// Package bmc has what an operator writes of a baseboard management controller, and what its drivers have in common.
package bmc

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// BMC is a controller as the operator wrote it.
type BMC struct {
	ID       string `json:"id,omitempty"`
	URL      string `json:"url"`
	Username string `json:"username"`
	Password string `json:"password,omitempty" writeOnly:"true" doc:"No reply has it. If a write leaves it out, the stored one is kept, unless the url, the username, the fingerprint or the ca changes."`
	// PasswordSource and Decrypt are only in a file. Its reader puts the password in their place.
	PasswordSource string `json:"password_source,omitempty"`
	Decrypt        string `json:"decrypt,omitempty"`
	// Fingerprint is that of its certificate, and CA is the PEM certificate that signed it.
	Fingerprint string `json:"fingerprint,omitempty"`
	CA          string `json:"ca,omitempty"`
	// Boot is how its machine reaches the server: network or media.
	Boot string `json:"boot,omitempty"`
	// Firmware is bios or uefi, for a machine that has not yet said.
	Firmware string `json:"firmware,omitempty"`
	// MediaTarget takes the place of the boot target that its vendor is known to need for a virtual CD.
	MediaTarget string `json:"media_target,omitempty"`
	// Identity is the UUID that it reports, or NoIdentity, as the operator's word that it is its machine's.
	Identity string `json:"identity,omitempty"`
}

// NoIdentity is the Identity of a BMC that reports no UUID.
const NoIdentity = "none"

// The boot targets of a virtual CD. Dell's is no target of Redfish's own.
const (
	TargetCD    = "Cd"
	TargetUSBCD = "UsbCd"
	TargetDell  = "VCD-DVD"
)

// Protocol is what a BMC speaks.
type Protocol string

// The protocols.
const (
	Redfish Protocol = "redfish"
	IPMI    Protocol = "ipmi"
)

// Endpoint is a BMC's URL once it has been read.
type Endpoint struct {
	Protocol Protocol
	Host     string
	Port     int
	// System is the last name in the URL's path, or "" if the BMC is to have only one.
	System string
}

// Address returns HOST:PORT.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

var systemPath = regexp.MustCompile(`(?i)^(?:/redfish(?:/v1(?:/Systems)?)?)?(?:/([^/]+))?/?$`)

// readURL's errors quote nothing, as a URL may have a password in it.
func readURL(text string) (Endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.RawQuery+u.Fragment != "" {
		return Endpoint{}, errors.New("is not a BMC's URL; write it like redfish://10.0.9.11 or ipmi://10.0.9.11")
	}
	e := Endpoint{Protocol: Redfish, Host: strings.ToLower(u.Hostname()), Port: 443}
	system := systemPath.FindStringSubmatch(u.Path)
	switch {
	case u.User != nil:
		return e, errors.New("has a user in it; move that to username and password")
	case u.Scheme == "ipmi" && strings.Trim(u.Path, "/") != "":
		return e, errors.New("has a path, which IPMI has no use for; remove it")
	case u.Scheme == "ipmi":
		e.Protocol, e.Port = IPMI, 623
	case u.Scheme != "redfish" && u.Scheme != "https":
		return e, errors.New("begins with neither redfish:// nor ipmi://; correct it, and for virtual media write boot: media")
	case system == nil:
		return e, errors.New("has a path that is no system's; write it like /redfish/v1/Systems/1, or remove it")
	default:
		e.System = system[1]
	}
	if u.Port() != "" {
		if e.Port, _ = strconv.Atoi(u.Port()); e.Port < 1 || e.Port > 65535 {
			return e, errors.New("has a port that is not from 1 to 65535; correct it")
		}
	}
	return e, nil
}

// Endpoint returns the URL of a BMC that has passed Check.
func (b *BMC) Endpoint() Endpoint {
	e, _ := readURL(b.URL)
	return e
}

func fold(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// BootDevice returns what its machine boots from to reach the server.
func (b *BMC) BootDevice() Device { return cmp.Or(Device(fold(b.Boot)), Network) }

// IsUEFI goes by the definition, and then by the firmware that the machine has shown, which may be "".
func (b *BMC) IsUEFI(shown string) bool { return cmp.Or(fold(b.Firmware), shown) != "bios" }

// Target returns MediaTarget as a BMC spells it, or "".
func (b *BMC) Target() string {
	for _, target := range []string{TargetCD, TargetUSBCD, TargetDell} {
		if fold(target) == fold(b.MediaTarget) {
			return target
		}
	}
	return ""
}

// FingerprintOf returns the fingerprint of a certificate in DER.
func FingerprintOf(certificate []byte) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(certificate))
}

// Pin returns Fingerprint as FingerprintOf spells it, or "".
func (b *BMC) Pin() string { return groups.ReadFingerprint(b.Fingerprint) }

// PinsFirst reports whether the first certificate that it shows is the one to trust.
func (b *BMC) PinsFirst() bool { return b.Endpoint().Protocol == Redfish && b.Fingerprint+b.CA == "" }

// SameLogin reports whether two definitions send a password to the same account of the same BMC.
func (b *BMC) SameLogin(other *BMC) bool {
	return b.Endpoint() == other.Endpoint() && b.Username == other.Username && b.Pin() == other.Pin() && b.CA == other.CA
}

// Check calls fault for everything that is wrong with the BMC taken alone. No message quotes a value,
// as the cells of a row may have slipped.
func (b *BMC) Check(fault func(field, message string)) {
	e, err := readURL(b.URL)
	if err != nil {
		fault("url", err.Error())
	}
	b.checkLogin(e.Protocol, fault)
	switch {
	case e.Protocol == IPMI && b.Fingerprint+b.CA != "":
		fault("url", "is for IPMI, which has no certificate; remove fingerprint and ca")
	case b.Fingerprint != "" && b.CA != "":
		fault("ca", "cannot go with fingerprint; keep one")
	case b.Fingerprint != "" && b.Pin() == "":
		fault("fingerprint", "is not a SHA-256; write sha256: and 64 hex digits")
	case b.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(b.CA)):
		fault("ca", "has no certificate; paste one in PEM, from its BEGIN line to its END line")
	}
	if device := b.BootDevice(); device != Network && device != Media {
		fault("boot", "is neither network nor media; write one of those")
	} else if device == Media && e.Protocol == IPMI {
		fault("boot", "is media, which IPMI cannot insert; use a redfish:// url, or boot from the network")
	}
	if !slices.Contains([]string{"", "bios", "uefi"}, fold(b.Firmware)) {
		fault("firmware", "is neither bios nor uefi; write one of those")
	}
	if b.MediaTarget != "" && b.Target() == "" {
		fault("media_target", "is not a target of a virtual CD; write Cd, UsbCd or VCD-DVD")
	}
	if b.Identity != "" && fold(b.Identity) != NoIdentity && ReadUUID(b.Identity) == "" {
		fault("identity", "is not a UUID; write the one that the machine's problem shows, or none")
	}
}

// These limits are the protocol's.
const maxIPMIUser, maxIPMIPassword = 16, 20

func (b *BMC) checkLogin(protocol Protocol, fault func(field, message string)) {
	switch {
	case b.Username == "" || !groups.IsText(b.Username) || strings.Contains(b.Username, ":"):
		fault("username", "is missing, or has a colon or a line break in it; give the name of an account that may control power")
	case protocol == IPMI && len(b.Username) > maxIPMIUser:
		fault("username", fmt.Sprintf("is longer than IPMI's %d bytes; correct it", maxIPMIUser))
	}
	switch {
	case b.Password == "" && b.PasswordSource == "":
		fault("password", "is missing; give it, in quotes, or name its file with password_source")
	case b.Password != "" && b.PasswordSource != "":
		fault("password_source", "cannot go with password; keep one")
	case !groups.IsText(b.Password) || len(b.Password) > 1024:
		fault("password", "is not one line of up to 1,024 bytes; give only the password, or if it is encrypted, decrypt: age")
	case protocol == IPMI && len(b.Password) > maxIPMIPassword:
		fault("password", fmt.Sprintf("is longer than IPMI's %d bytes; set a shorter one on the BMC, or use Redfish",
			maxIPMIPassword))
	}
	if b.Decrypt != "" && (b.Decrypt != "age" || b.PasswordSource == "") {
		fault("decrypt", "takes only age, and goes with password_source; correct it, or remove it")
	}
}
