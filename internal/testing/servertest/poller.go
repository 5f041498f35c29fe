package servertest

import (
	"context"
	"net/http"
)

// Poller asks a boot route without a pause.
type Poller struct {
	// Stop ends it. It returns how often each body was served, and how often each
	// other status was. A request that failed has the status 0.
	Stop func() (served map[string]int, refused map[int]int)
}

// Poll starts a poller, and returns once it has had its first answer.
func (s *Server) Poll(path string) Poller {
	served, refused := map[string]int{}, map[int]int{}
	transport := &http.Transport{}
	ask := func() {
		if reply, _ := exchange(s.t.Context(), transport, http.MethodGet, s.BootURL+path, ""); reply.Status == http.StatusOK {
			served[reply.Body]++
		} else {
			refused[reply.Status]++
		}
	}
	ask()
	ctx, stop := context.WithCancel(s.t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer transport.CloseIdleConnections()
		for ctx.Err() == nil {
			ask()
		}
	}()
	return Poller{func() (map[string]int, map[int]int) {
		stop()
		<-stopped
		return served, refused
	}}
}
