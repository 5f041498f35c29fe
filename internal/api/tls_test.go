package api_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	st "github.com/pilotlight-boot/pilotlight/internal/servertest"
)

func reach(t *testing.T, config client.Config) error {
	t.Helper()
	api, err := client.New(config)
	if err == nil {
		_, err = api.Status(t.Context())
	}
	return err
}

func TestOffLoopbackIsTLS(t *testing.T) {
	s := st.New(t, nil)
	s.Config.APIAddress = "0.0.0.0:0"
	s.Start()
	st.Must(t, reach(t, client.Config{StatePath: s.Config.StatePath}))
	elsewhere := client.Config{URL: s.APIURL, Token: s.Token, StatePath: t.TempDir()}
	if err := reach(t, elsewhere); err == nil || !strings.Contains(err.Error(), "PILOTLIGHT_CA_CERT") {
		t.Errorf("without the authority: %v", err)
	}
	elsewhere.CACert = filepath.Join(s.Config.StatePath, "ca.crt")
	st.Must(t, reach(t, elsewhere))
	elsewhere.URL = strings.Replace(s.APIURL, "127.0.0.1", "localhost", 1)
	st.Must(t, reach(t, elsewhere))
	elsewhere.URL = strings.Replace(s.APIURL, "https", "http", 1)
	if reach(t, elsewhere) == nil {
		t.Error("it answered in the clear")
	}
}

func TestUsersCertificateIsServedAndRenewed(t *testing.T) {
	s, folder := st.New(t, nil), filepath.Join(t.TempDir(), "tls")
	issue := func() string {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		st.Must(t, err)
		template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
		cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		st.Must(t, err)
		der, err := x509.MarshalPKCS8PrivateKey(key)
		st.Must(t, err)
		text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
		st.Write(t, folder, st.Files{"cert": text, "key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))})
		return text
	}
	first := issue()
	s.Config.APICertFile, s.Config.APIKeyFile = filepath.Join(folder, "cert"), filepath.Join(folder, "key")
	s.Start()
	st.Must(t, reach(t, client.Config{StatePath: s.Config.StatePath, CACert: first}))
	st.Must(t, reach(t, client.Config{StatePath: s.Config.StatePath, CACert: issue()}))
}
