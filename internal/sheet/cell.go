package sheet

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// maxCellBytes is what a spreadsheet allows.
const maxCellBytes = 32 << 10

var (
	// exponent matches a long number as a spreadsheet shortens it, in any locale.
	exponent  = regexp.MustCompile(`^[0-9]([.,][0-9]+)?[Ee][+-][0-9]+$`)
	number    = regexp.MustCompile(`^[0-9]+([.,][0-9]+)?$`)
	errorCell = regexp.MustCompile(`^#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NULL!|NUM!|SPILL!|CALC!|#+)$`)
	// asText matches the two ways in which an export keeps a spreadsheet from reading a cell: 'TEXT and ="TEXT".
	asText = regexp.MustCompile(`^(?:'('*` + formulaStart + `.*)|="([^"]*)")$`)
)

// Trim returns a cell without the spaces and invisible marks round it, and with its accents composed.
func Trim(cell string) string {
	cell = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	if strings.HasPrefix(cell, "'") || strings.HasPrefix(cell, "=") {
		cell = asText.ReplaceAllString(cell, "$1$2")
	}
	return norm.NFC.String(cell)
}

func isFilled(cell string) bool { return Trim(cell) != "" }

const formatAsText = "format the column as text, and enter its cells again from their source"

// Check says why a cell cannot be what its author meant. The error does not quote it.
func Check(cell string) error {
	switch {
	case cell == "":
	case len(cell) > maxCellBytes:
		return fmt.Errorf("is over the limit of %d KiB; shorten it", maxCellBytes>>10)
	case strings.ContainsRune(cell, utf8.RuneError): // which also finds invalid UTF-8
		return errors.New("is not UTF-8; save the sheet as CSV UTF-8, or as a workbook")
	case !groups.IsText(cell):
		return errors.New("has a line break, a tab or another control character in it; remove that")
	case cell[0] == '#' && errorCell.MatchString(cell):
		return errors.New("has a spreadsheet's error in place of a value; correct its formula, or widen the column")
	case len(cell) > 3 && cell[0] <= '9' && exponent.MatchString(cell):
		return errors.New("was made a number by a spreadsheet, which loses digits; " + formatAsText)
	}
	return nil
}

// MAC reads a hardware address as groups.ParseMAC does, and also with spaces between its parts, or after 0x.
func MAC(cell string) (groups.MAC, error) {
	if mac, err := groups.ParseMAC(cell); err == nil {
		return mac, nil
	}
	text := strings.TrimPrefix(strings.TrimPrefix(Fold(cell), "'"), "0x")
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == ':' || unicode.In(r, unicode.Space, unicode.Dash) })
	mac, err := groups.ParseMAC(strings.Join(parts, ":"))
	switch {
	case err == nil:
		return mac, nil
	case exponent.MatchString(text), number.MatchString(text):
		return "", fmt.Errorf("%.64q is a MAC address that a spreadsheet has made a number, which loses digits; %s",
			cell, formatAsText)
	}
	// Its row's cells may have slipped, so it may be a password.
	return "", errors.New("is not a MAC address; write six pairs of hex digits, like 52:54:00:a1:9c:ae")
}
