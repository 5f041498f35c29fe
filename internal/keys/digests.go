package keys

// DigestKey keys the digests of secrets that are shown to those who may not confirm a guess.
// Terraform keeps such digests in its state, so the key must never change.
func (a *Authority) DigestKey() []byte { return a.Derive("digests") }
