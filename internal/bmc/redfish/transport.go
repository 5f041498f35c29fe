package redfish

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
)

const (
	maxAnswerBytes = 4 << 20
	connectWithin  = 10 * time.Second
)

// Trust returns the fingerprint that a BMC must have, given the one that it has shown.
type Trust func(shown string) (pinned string, _ error)

// transport reaches one BMC and nothing else, whatever links and redirects that sends, and through no proxy.
type transport struct {
	*http.Transport
	// offersBasic is true once the BMC has said that it takes Basic authentication.
	offersBasic atomic.Bool
}

func newTransport(b *bmc.BMC, trust Trust) *transport {
	endpoint := b.Endpoint()
	secure := &tls.Config{ServerName: endpoint.Host, MinVersion: tls.VersionTLS12}
	// Old BMCs have only the suites with RSA's key exchange, which Go leaves out by default.
	for _, suite := range tls.CipherSuites() {
		secure.CipherSuites = append(secure.CipherSuites, suite.ID)
	}
	secure.CipherSuites = append(secure.CipherSuites, tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384)
	if b.CA != "" {
		secure.RootCAs = x509.NewCertPool()
		secure.RootCAs.AppendCertsFromPEM([]byte(b.CA))
	} else {
		secure.InsecureSkipVerify = true // the fingerprint takes the place of a chain and a name
		secure.VerifyConnection = func(state tls.ConnectionState) error {
			return checkPin(b, bmc.FingerprintOf(state.PeerCertificates[0].Raw), trust)
		}
	}
	return &transport{Transport: &http.Transport{
		TLSClientConfig: secure, DisableCompression: true, // which alters ETags
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{Timeout: connectWithin}).DialContext(ctx, network, endpoint.Address())
		},
	}}
}

func checkPin(b *bmc.BMC, shown string, trust Trust) (err error) {
	pinned := b.Pin()
	if pinned == "" {
		pinned, err = trust(shown)
	}
	if err == nil && pinned != shown {
		return bmc.Finalf("its certificate is %s, and the trusted one is %s, so it was not sent the password; "+
			"if you have replaced the certificate or the BMC, give it fingerprint: %[1]s", shown, pinned)
	}
	return err
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return nil, bmc.Finalf("it redirects to plain HTTP, where the password could be read; turn on its HTTPS")
	}
	response, err := t.Transport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
		if strings.HasPrefix(strings.ToLower(response.Header.Get("WWW-Authenticate")), "basic") {
			t.offersBasic.Store(true)
		}
	}
	return response, err
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*schemas.Error](err); ok {
		return answer.HTTPReturnedStatusCode
	}
	return 0
}

// isRefusal reports whether the BMC has understood who is asking, and objects to what was asked.
func isRefusal(err error) bool {
	status := statusOf(err)
	return status >= 400 && status < 500 && status != http.StatusUnauthorized && status != http.StatusForbidden
}

// explain gives an error its cause and its remedy.
func (s *Session) explain(err error) error {
	if final, ok := errors.AsType[bmc.Final](err); ok {
		return final
	}
	answer, answered := errors.AsType[*schemas.Error](err)
	network, _ := errors.AsType[net.Error](err)
	switch {
	case statusOf(err) == http.StatusUnauthorized:
		return bmc.Finalf("it refuses the username or the password; correct them")
	case statusOf(err) == http.StatusForbidden:
		return bmc.Finalf("it does not let this account do that; give the account the role of an operator, or for virtual "+
			"media a licence, and change any password that it came with (%s)", wordsOf(answer))
	case answered && answer.HTTPReturnedStatusCode != 0:
		return fmt.Errorf("it answered %d: %s", answer.HTTPReturnedStatusCode, wordsOf(answer))
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return bmc.Finalf("its certificate does not pass its ca (%v); correct that, or give its fingerprint instead", err)
	case errors.As(err, new(*net.OpError)) && !strings.Contains(err.Error(), "tls:"):
		return fmt.Errorf("it cannot be reached (%w); check its url, its cable and the route to it", errors.Unwrap(err))
	case network != nil && network.Timeout():
		return fmt.Errorf("it gave no answer within %s; if it stays that slow, reset it", s.timing.Answer)
	}
	return err
}

func wordsOf(answer *schemas.Error) string {
	words := answer.Message
	for _, detail := range answer.ExtendedInfos {
		words += " " + detail.Message + " (" + detail.MessageID + ")"
	}
	return words
}
