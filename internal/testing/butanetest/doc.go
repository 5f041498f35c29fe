// Package butanetest compares Pilotlight with Butane, on the configs in Butane's own manual and tests.
// They are read from its module.
package butanetest
