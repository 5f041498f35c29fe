package store

import (
	"iter"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// outputs needs no topic, as the gate's record changes with each of its outputs.
var outputs = newTable[lifecycle.Output](bucket{name: "outputs"})

func (s *state) Output(key string) *lifecycle.Output {
	if o, found := outputs.in(s)[key]; found {
		return &o
	}
	return nil
}

func (s *state) Outputs() iter.Seq[*lifecycle.Output] {
	return func(yield func(*lifecycle.Output) bool) {
		for _, o := range outputs.in(s) {
			if !yield(&o) {
				return
			}
		}
	}
}

func (tx txWriter) PutOutput(key string, o *lifecycle.Output) { outputs.set(tx.Tx, key, o) }
