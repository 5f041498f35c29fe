//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// ownBundles gives each of 1,000 groups a bundle of its own, beside one of many files that they share.
func ownBundles(shared, size int) files {
	all := fleetOf(1000, func(n int) string { return fmt.Sprintf(`, "bundles": ["shared", %q]`, nameOf(n)) })
	all["loaders/undionly.kpxe"] = "loader"
	all["data/bundles/shared.yaml"] = "files: [{path: /etc/shared, source: shared/}]"
	for i := range shared {
		all[fmt.Sprintf("data/bundles/shared/folder%d/file%d", i/50, i)] = fmt.Sprintf("%0*d", size, i)
	}
	for n := range 1000 {
		all["data/bundles/"+nameOf(n)+".yaml"] = fmt.Sprintf("files: [{path: /etc/node/key, content: %s}]", nameOf(n))
	}
	return all
}

func (b *bench) memory() {
	for _, c := range []struct{ files, megabytes int }{{2000, 150}, {9000, 300}} {
		site := b.site(fmt.Sprint("shared", c.files), ownBundles(c.files, 200))
		p := b.startPilotlight(site)
		peak := p.watchMemory()
		revisions := func() string {
			machines, err := b.api(p).Machines(b.t.Context(), client.MachineFilter{})
			b.check(err)
			return machines[0].Revision
		}
		before := revisions()
		b.boot(b.network, 0, 20, 4, "ready")
		b.check(os.WriteFile(site+"/data/bundles/shared/folder0/file0", []byte("edited"), 0o644))
		lab.Eventually(b.t, time.Minute, "the edit", func() error {
			if revisions() == before {
				return fmt.Errorf("the revision is still %s", before)
			}
			return nil
		})
		b.atMost(fmt.Sprintf("MB at the peak, with %s shared files and an edit", thousands(c.files)), peak(), float64(c.megabytes))
		b.stopAll()
	}

	site := b.site("sealed", ownBundles(38, 100_000))
	p := b.startPilotlight(site)
	authority, err := os.ReadFile(p.state + "/ca.crt")
	b.check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	before, peak := float64(p.memory())/1e6, p.watchMemory()
	all, ctx := errgroup.WithContext(b.t.Context())
	for n := range 600 {
		all.Go(func() error { return fetchSlowly(ctx, p, roots, n) })
	}
	b.check(all.Wait())
	b.atMost("MB that 600 machines add as they fetch 3.8 MB of secrets at 1 MB/s", peak()-before, 200)
}

func fetchSlowly(ctx context.Context, p *process, roots *x509.CertPool, n int) error {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: addressOf(n).AsSlice()}}
	transport := &http.Transport{DialContext: dialer.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}}
	defer transport.CloseIdleConnections()
	url := fmt.Sprintf("https://%s/sealed/files/staged.tar?mac=%s", p.tlsAddress, macOf(n))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for range 38 {
		time.Sleep(100 * time.Millisecond)
		if _, err := io.CopyN(io.Discard, response.Body, 100_000); err != nil {
			return fmt.Errorf("%s: %s: %w", url, response.Status, err)
		}
	}
	return nil
}
