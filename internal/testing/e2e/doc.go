// Package e2e tests Pilotlight's promises from the outside: the real server and
// CLI, and machines that run the real Ignition and systemd. Run it with
// "make e2e", or in full with "make e2e-long", as root on Debian.
//
// Most tests boot containers, which take a second or two. Those named TestVM
// boot QEMU machines from their firmware.
package e2e
