package hardware

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Size is a number of bytes.
type Size int64

var sizeText = regexp.MustCompile(`^([0-9]{1,7}(?:\.[0-9]{1,4})?) ?([mgt])(i?)b$`)

// parseSize takes no bare G or T, which mean one thing on a disk's label and another in lsblk.
func parseSize(text string) (Size, error) {
	match := sizeText.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%.40q is not a size; write it like 480GB or 1.92TB, as on a disk's label, or like 447GiB", text)
	}
	number, _ := strconv.ParseFloat(match[1], 64) // the pattern allows nothing else
	base := 1000.0
	if match[3] != "" {
		base = 1024
	}
	return Size(min(math.Round(number*math.Pow(base, float64(2+strings.Index("mgt", match[2])))), 1<<62)), nil
}

// rounded returns the size as a disk's label has it, in three digits.
func (s Size) rounded() string {
	value, unit := float64(s)/1e6, 0
	for ; value >= 1000 && unit < 2; unit++ {
		value /= 1000
	}
	digits := math.Pow(10, 2-max(0, math.Floor(math.Log10(value))))
	return strconv.FormatFloat(math.Floor(value*digits+1e-9)/digits, 'f', -1, 64) + []string{"MB", "GB", "TB"}[unit]
}
