package datadir

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// maxPasswordFile has room for a password that is encrypted to a hundred keys.
const maxPasswordFile = 64 << 10

// withPassword returns a BMC with the contents of its password_source in place of that, or nil after a fault.
func (l *loader) withPassword(b *definitions.BMC, doc *document, dir entry) definitions.Object {
	valid, filled := true, *b
	fault := func(_, message string) {
		valid = false
		l.Faults = append(l.Faults, doc.place(definitions.Fault{Ref: b.Ref(), Field: "password_source", Message: message}))
	}
	data, err := l.readPassword(dir, b)
	if err != nil {
		fault("", err.Error())
		return nil
	}
	filled.Password, filled.PasswordSource, filled.Decrypt = PasswordIn(data), "", ""
	if filled.Check(fault); !valid {
		return nil
	}
	return &filled
}

// PasswordIn returns a file's text without the marks that an editor puts round it.
func PasswordIn(file []byte) string {
	return strings.TrimRight(string(bytes.TrimPrefix(file, []byte("\ufeff"))), "\r\n")
}

// readPassword's errors do not name the file, as the name may be a password in the wrong field.
func (l *loader) readPassword(dir entry, b *definitions.BMC) ([]byte, error) {
	e := resolve("", filepath.Join(l.root.real, dir.name, b.PasswordSource))
	if errors.Is(e.err, fs.ErrNotExist) || e.mode.IsDir() || filepath.IsAbs(b.PasswordSource) {
		return nil, errors.New("names no file; give the path of one from bmcs/, like passwords/node1.age")
	}
	if err := checkSource(l.root, e); errors.Is(err, errOutside) || errors.Is(err, errAssets) {
		return nil, errors.New("leads outside the data directory, or into assets/; copy the file into a subfolder of bmcs/")
	} else if err != nil {
		return nil, err
	}
	data, err := e.read(maxPasswordFile)
	if err != nil || b.Decrypt == "" {
		return data, err
	}
	if l.dir.StandIns && l.dir.AgeIdentity == "" {
		l.StandIns++
		return []byte("a stand-in"), nil
	}
	plain, err := l.decrypt(assets.NewBlob(data))
	if err != nil {
		return nil, err
	}
	data, _ = plain.Small()
	return data, nil
}
