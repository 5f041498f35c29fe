package servertest

import (
	"context"
	"net/http"
	"sync"
)

// Poller requests a boot route over and over.
type Poller struct {
	// Stop ends the polling, and counts the bodies served with 200 and the other statuses. A failed request has status 0.
	Stop func() (served map[string]int, refused map[int]int)
}

// Poll starts a poller, and returns once it has had its first answer.
func (s *Server) Poll(path string) Poller {
	served, refused := map[string]int{}, map[int]int{}
	transport := &http.Transport{}
	ask := func() {
		reply, _ := exchange(s.t.Context(), transport, http.MethodGet, s.BootURL+path, "")
		if reply.Status == http.StatusOK {
			served[reply.Body]++
		} else {
			refused[reply.Status]++
		}
	}
	ask()
	ctx, stop := context.WithCancel(s.t.Context())
	var polling sync.WaitGroup
	polling.Go(func() {
		defer transport.CloseIdleConnections()
		for ctx.Err() == nil {
			ask()
		}
	})
	return Poller{func() (map[string]int, map[int]int) {
		stop()
		polling.Wait()
		return served, refused
	}}
}
