package servertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"path/filepath"
	"testing"
	"time"
)

// Identity is a certificate for 127.0.0.1 that is its own authority.
type Identity struct {
	PEM, CertFile, KeyFile string
	Pair                   tls.Certificate
	Roots                  *x509.CertPool
}

// SelfSigned creates an identity that is named after a folder, and writes it there.
func SelfSigned(t testing.TB, folder string) Identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: filepath.Base(folder)}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotAfter: time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Must(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	id := Identity{
		PEM: encodePEM("CERTIFICATE", cert), CertFile: filepath.Join(folder, "cert"), KeyFile: filepath.Join(folder, "key"),
		Pair: tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: key}, Roots: x509.NewCertPool(),
	}
	id.Roots.AppendCertsFromPEM([]byte(id.PEM))
	Write(t, folder, Files{"cert": id.PEM, "key": encodePEM("PRIVATE KEY", der)})
	return id
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// EnableRPC makes the server open Matchbox's gRPC API when it starts, and returns the identities of both ends.
func (s *Server) EnableRPC() (server, client Identity) {
	s.t.Helper()
	server = SelfSigned(s.t, filepath.Join(s.t.TempDir(), "server"))
	client = SelfSigned(s.t, filepath.Join(s.t.TempDir(), "terraform"))
	s.Config.RPCAddress, s.Config.RPCHold = "127.0.0.1:0", time.Hour
	s.Config.CertFile, s.Config.KeyFile, s.Config.CAFile = server.CertFile, server.KeyFile, client.CertFile
	return server, client
}
