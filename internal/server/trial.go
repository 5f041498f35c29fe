package server

import "github.com/pilotlight-boot/pilotlight/boot/tftp"

// Port is the result of opening some of a server's ports.
type Port struct {
	Name string
	Err  error
}

// TryPorts opens the ports that a server would, and closes them before anything is answered.
// It tries the ports for firmware only if there are loaders.
func TryPorts(config Config, loaders *tftp.Loaders) []Port {
	s := &Server{config: config}
	defer func() { _ = s.close() }() // there is no store to fail
	ports := []Port{{"boot HTTP and its TLS port", s.listenBoot()}, {"the API's port", s.listenAPI()}}
	if config.RPCAddress != "" {
		ports = append(ports, Port{"the gRPC API's port", s.listenRPC()})
	}
	if len(config.Interfaces) == 0 || loaders == nil {
		return ports
	}
	if s.boot == nil {
		s.boot = &listener{} // ProxyDHCP needs only its URL
	}
	if !config.NoProxyDHCP {
		ports = append(ports, Port{"UDP 67 and 4011, for ProxyDHCP,", s.listenDHCP(loaders)})
	}
	return append(ports, Port{"UDP 69, for TFTP,", s.listenTFTP(loaders)})
}
