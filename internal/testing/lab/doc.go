// Package lab boots real machines against the real server, on one Linux host, as root.
//
// A Lab is a private network, 10.77.0.0/24, with no route out. On it go
//
//   - a Server, which is cmd/pilotlight;
//   - Nodes, which run the real Ignition and then systemd in a container, and boot in a second or two;
//   - VMs, which start from BIOS or UEFI firmware under QEMU, and take half a minute;
//   - bare Hosts, from which a test can play a stranger.
//
// For example:
//
//	l := lab.New(t)
//	server := l.StartServer(lab.ServerConfig{Data: lab.Path(t, "examples/hello")})
//	node := l.BootNode(lab.NodeConfig{MAC: "52:54:00:a1:9c:ae"})
//	node.Must("systemctl start pilotlight-assets.target")
//	server.MustCLI("machines")
//
// Labs share nothing that they change, so tests may run in parallel. An error in the lab itself is fatal
// to the T that the lab was made with, so call the lab from that test's goroutine. When the test fails,
// every console, journal and log is shown.
//
// Namespaces have no names and are kept open only by this process, and what runs in them dies with it, so
// even a test that is killed leaves no network, mount or process behind.
//
// The scripts in guest/ build what the machines boot, into /var/cache/pilotlight-lab or
// PILOTLIGHT_LAB_CACHE.
package lab
