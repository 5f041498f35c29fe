package api_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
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
	issue := func() string { return st.SelfSigned(t, folder).PEM }
	first := issue()
	s.Config.APICertFile, s.Config.APIKeyFile = filepath.Join(folder, "cert"), filepath.Join(folder, "key")
	s.Start()
	st.Must(t, reach(t, client.Config{StatePath: s.Config.StatePath, CACert: first}))
	st.Must(t, reach(t, client.Config{StatePath: s.Config.StatePath, CACert: issue()}))
}
