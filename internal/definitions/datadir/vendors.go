package datadir

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/pilotlight-boot/pilotlight/internal/attest"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// withVendors returns a group with the certificates that its tpm.ca names in place of that, or nil after a fault.
func (l *loader) withVendors(g *definitions.Group, doc *document, dir entry) definitions.Object {
	filled, name := *g, g.TPM.CA
	var err error
	if l.vendors[name] == "" { // a rack's groups share one copy
		l.vendors[name], err = l.readVendors(dir, name)
	}
	if err != nil {
		message := "names " + printable(filepath.Join(l.fileName(dir), name)) + ", which " + err.Error()
		l.Faults = append(l.Faults, doc.place(definitions.Fault{Ref: g.Ref(), Field: "tpm.ca", Message: message}))
		return nil
	}
	filled.TPM.CA = l.vendors[name]
	return &filled
}

func (l *loader) readVendors(dir entry, name string) (string, error) {
	e := resolve("", filepath.Join(l.root.real, dir.name, name))
	if errors.Is(e.err, fs.ErrNotExist) || e.mode.IsDir() || filepath.IsAbs(name) {
		return "", errors.New("is no file; give the path of one from groups/, like vendors/infineon.pem")
	}
	if err := checkSource(l.root, e); errors.Is(err, errOutside) || errors.Is(err, errAssets) {
		return "", errors.New("is outside the data directory, or in assets/; copy it into groups/")
	} else if err != nil {
		return "", err
	}
	data, err := e.read(attest.MaxVendorBytes)
	if err != nil {
		return "", err
	}
	text, _ := cleanText(data)                             // what is not text has no PEM
	if _, err := x509.ParseCertificate(data); err == nil { // as vendors publish them
		text = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: data}))
	}
	if len(data) > attest.MaxVendorBytes {
		text = string(data)
	}
	if _, err := attest.ReadVendors(text); err != nil {
		return "", err
	}
	return text, nil
}
