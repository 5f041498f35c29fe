// Package limits tries the limits in docs/limits.md just under and just over. make limits runs it under a cap on memory.
package limits
