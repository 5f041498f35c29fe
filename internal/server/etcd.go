package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/pilotlight-boot/pilotlight/store"
)

// Etcd has the flags that locate a shared store. With no Endpoints, the store is not shared.
type Etcd struct {
	Endpoints                 []string
	Prefix                    string
	CAFile, CertFile, KeyFile string
	Username, Password        string
	NoCompact                 bool
}

// DefaultEtcdPrefix is the default of --etcd-prefix.
const DefaultEtcdPrefix = "/pilotlight"

// Resolve checks the flags and reads their files. The caller must set the result's Key.
func (e Etcd) Resolve() (store.Etcd, error) {
	resolved := store.Etcd{
		Endpoints: e.Endpoints, Prefix: e.Prefix, Username: e.Username, Password: e.Password, Compact: !e.NoCompact,
	}
	secure := len(e.Endpoints) > 0 && strings.HasPrefix(e.Endpoints[0], "https:")
	for _, endpoint := range e.Endpoints {
		u, err := url.Parse(endpoint)
		if err != nil || u.Port() == "" || u.User != nil || u.Path != "" || u.Scheme != "http" && u.Scheme != "https" {
			return resolved, errors.New("--etcd-endpoints: write each like https://192.0.2.1:2379, with commas between")
		}
		ip, _ := netip.ParseAddr(u.Hostname()) // no name but localhost counts as loopback
		switch {
		case secure != (u.Scheme == "https"):
			return resolved, errors.New("--etcd-endpoints has both http and https; keep to one")
		case !secure && e.Username != "" && !ip.IsLoopback() && u.Hostname() != "localhost":
			return resolved, fmt.Errorf("--etcd-endpoints: %s would send the password in the clear; use https", endpoint)
		}
	}
	switch {
	case strings.Trim(e.Prefix, "/") == "":
		return resolved, errors.New("--etcd-prefix is empty; write one like " + DefaultEtcdPrefix)
	case (e.Username == "") != (e.Password == ""):
		return resolved, errors.New("--etcd-username and PILOTLIGHT_ETCD_PASSWORD go together; give both")
	case (e.CertFile == "") != (e.KeyFile == ""):
		return resolved, errors.New("--etcd-cert-file and --etcd-key-file go together; give both")
	case !secure && e.CAFile+e.CertFile != "":
		return resolved, errors.New("--etcd-ca-file and --etcd-cert-file are for TLS; begin --etcd-endpoints with https://")
	case !secure:
		return resolved, nil
	}
	resolved.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CAFile != "" {
		var err error
		if resolved.TLS.RootCAs, err = readAuthority(e.CAFile); err != nil {
			return resolved, fmt.Errorf("--etcd-ca-file: %w", err)
		}
	}
	if e.CertFile != "" {
		own, err := userTLS(e.CertFile, e.KeyFile)
		if err != nil {
			return resolved, fmt.Errorf("--etcd-cert-file: %w", err)
		}
		resolved.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return own.GetCertificate(nil)
		}
	}
	return resolved, nil
}
