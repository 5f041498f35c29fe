package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

const defaultURL = "http://127.0.0.1:8090"

// Config says how to reach a server. An empty field is read from PILOTLIGHT_URL, PILOTLIGHT_TOKEN or
// PILOTLIGHT_CA_CERT, or else from the state folder of a server on this host.
type Config struct {
	URL       string // one URL, or the replicas' with commas between
	Token     string
	CACert    string // the PEM certificate that verifies the server, or the name of its file
	StatePath string
	// Patience is how long an idempotent request is retried while the server is unavailable. Zero tries once.
	Patience time.Duration
}

// complete fills in the empty fields.
func (c Config) complete() (Config, error) {
	c.URL = cmp.Or(c.URL, os.Getenv("PILOTLIGHT_URL"))
	c.Token = strings.TrimSpace(cmp.Or(c.Token, os.Getenv("PILOTLIGHT_TOKEN")))
	c.CACert = cmp.Or(c.CACert, os.Getenv("PILOTLIGHT_CA_CERT"))
	folder := cmp.Or(c.StatePath, os.Getenv("PILOTLIGHT_STATE_PATH"), localStateFolder())
	local, _ := readLine(filepath.Join(folder, statedir.URLFile))
	if c.StatePath != "" && c.URL+local == "" { // the default URL may be another server's
		return c, fmt.Errorf("no server has run with the state folder %s; "+
			"start pilotlight serve there, or correct --state-path", c.StatePath)
	}
	urls, foreign := strings.Split(cmp.Or(c.URL, local, defaultURL), ","), false
	for i := range urls {
		urls[i] = strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(urls[i]), "/"), "/api/v1")
		target, err := checkURL(urls[i])
		if err != nil {
			return c, err
		}
		foreign = foreign || !isLoopback(target.Hostname()) && !slices.Contains(strings.Split(local, ","), urls[i])
	}
	c.URL = strings.Join(urls, ",")
	if foreign && c.Token == "" {
		return c, fmt.Errorf("no token for %s; set PILOTLIGHT_TOKEN; the first token is %s in the server's state folder",
			c.URL, statedir.TokenFile)
	} else if foreign {
		return c, nil // the local server's token is never sent to another
	}
	if elsewhere, err := readLine(filepath.Join(folder, statedir.KeyPathFile)); err == nil {
		folder = elsewhere
	}
	if c.Token == "" {
		token, err := readLine(filepath.Join(folder, statedir.TokenFile))
		if err != nil {
			return c, fmt.Errorf("no token (%w); start pilotlight serve as this user, "+
				"name its folder with --state-path, or set PILOTLIGHT_URL and PILOTLIGHT_TOKEN", err)
		}
		c.Token = token
	}
	if authority, err := os.ReadFile(filepath.Join(folder, statedir.AuthorityFile)); c.CACert == "" && err == nil {
		c.CACert = string(authority)
	}
	return c, nil
}

func checkURL(text string) (*url.URL, error) {
	target, err := url.Parse(text)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, fmt.Errorf("%q is not a server's URL; write it like https://192.0.2.1:8090", text)
	}
	if target.Scheme == "http" && !isLoopback(target.Hostname()) {
		return nil, fmt.Errorf("%s would send the token in the clear; except on loopback, use https://%s", text, target.Host)
	}
	return target, nil
}

// localStateFolder prefers the user's own server to the system's.
func localStateFolder() string {
	own := statedir.DefaultPath()
	dataPath := cmp.Or(os.Getenv("PILOTLIGHT_DATA_PATH"), os.Getenv("MATCHBOX_DATA_PATH"), statedir.MatchboxPath)
	for _, folder := range []string{own, statedir.SystemPath, filepath.Join(dataPath, statedir.InnerFolder)} {
		if _, err := os.Stat(folder); err == nil {
			return folder
		}
	}
	return own
}

func readLine(name string) (string, error) {
	data, err := os.ReadFile(name)
	return strings.TrimSpace(string(data)), err
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// tlsConfig trusts CACert as well as the system's CAs.
func (c Config) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CACert == "" {
		return config, nil
	}
	pem := []byte(c.CACert)
	if !strings.Contains(c.CACert, "-----BEGIN") {
		var err error
		pem, err = os.ReadFile(c.CACert)
		if err != nil {
			return nil, fmt.Errorf("read the CA certificate: %w", err)
		}
	}
	system, _ := x509.SystemCertPool() // a host may have none
	config.RootCAs = cmp.Or(system, x509.NewCertPool())
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, errors.New("the CA certificate is not PEM; use ca.crt from the server's state folder")
	}
	return config, nil
}
