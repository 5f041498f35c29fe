// Package spelling finds the name that a mistyped word was meant to be.
package spelling

import "strings"

// Nearest returns the name of which word is probably a typo, or "".
func Nearest(word string, names []string) string {
	word = strings.ToLower(word)
	best, least := "", 3
	for _, name := range names {
		if word+"_id" == name {
			return name
		}
		if len(word) > len(name)+2 {
			continue
		}
		if edits := editDistance(word, name); edits < least && edits <= len(name)/3 {
			best, least = name, edits
		}
	}
	return best
}

// editDistance counts the letters added, dropped or changed, and the pairs of
// neighbours swapped, that turn a into b.
func editDistance(a, b string) int {
	edits := make([][]int, len(a)+1)
	for i := range edits {
		edits[i] = make([]int, len(b)+1)
		for j := range edits[i] {
			switch {
			case i == 0 || j == 0:
				edits[i][j] = i + j
			case a[i-1] == b[j-1]:
				edits[i][j] = edits[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				edits[i][j] = 1 + min(edits[i-1][j], edits[i][j-1], edits[i-2][j-2])
			default:
				edits[i][j] = 1 + min(edits[i-1][j], edits[i][j-1], edits[i-1][j-1])
			}
		}
	}
	return edits[len(a)][len(b)]
}
