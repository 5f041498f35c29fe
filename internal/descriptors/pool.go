package descriptors

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// idleLimit is how long a connection may be without a request while others find no room.
const idleLimit = 2 * time.Second

// Pool bounds the connections of one or more TCP listeners. When it is full, it closes those that
// are idle, and new ones wait in the kernel's queue.
type Pool struct {
	stallLimit, checkEvery time.Duration // tests shorten them

	what     string
	pressure *Pressure
	slots    chan struct{}
	mu       sync.Mutex
	open     map[*conn]struct{}
}

// NewPool returns a pool. The log names its connections by what.
func NewPool(what string, size int, pressure *Pressure) *Pool {
	return &Pool{stallLimit: stallLimit, checkEvery: checkEvery, what: what, pressure: pressure,
		slots: make(chan struct{}, size), open: map[*conn]struct{}{}}
}

// Listener returns a listener whose connections are in the pool.
func (p *Pool) Listener(l net.Listener) net.Listener {
	return &listener{Listener: l, pool: p, closed: make(chan struct{})}
}

// Watch is for http.Server.ConnState. A connection that it is never told of is never taken for idle.
func Watch(c net.Conn, state http.ConnState) {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	if ours, ok := c.(*conn); ok && state == http.StateActive {
		ours.idleSince.Store(0)
	} else if ok {
		ours.idleSince.Store(time.Now().UnixNano())
	}
}

func (p *Pool) release(c *conn) {
	p.mu.Lock()
	delete(p.open, c)
	p.mu.Unlock()
	<-p.slots
}

func (p *Pool) closeIdle() {
	var idle []*conn
	before := time.Now().Add(-idleLimit).UnixNano()
	p.mu.Lock()
	for c := range p.open {
		if since := c.idleSince.Load(); since != 0 && since < before {
			idle = append(idle, c)
		}
	}
	p.mu.Unlock()
	for _, c := range idle {
		_ = c.Close() // it has nothing to send
	}
}

// acquire returns false if closed comes first.
func (p *Pool) acquire(closed <-chan struct{}) bool {
	select {
	case p.slots <- struct{}{}:
		return true
	default:
	}
	for {
		p.pressure.Note(p.what, cap(p.slots))
		p.closeIdle()
		select {
		case p.slots <- struct{}{}:
			return true
		case <-closed:
			return false
		case <-time.After(idleLimit / 10):
		}
	}
}

type listener struct {
	net.Listener
	pool    *Pool
	closed  chan struct{}
	closing sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if RanOut(err) {
		l.pool.pressure.Note(l.pool.what, cap(l.pool.slots))
	}
	if err != nil {
		return nil, err
	}
	if !l.pool.acquire(l.closed) {
		_ = accepted.Close() // it was never served
		return nil, net.ErrClosed
	}
	c := &conn{TCPConn: accepted.(*net.TCPConn), pool: l.pool}
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.open[c] = struct{}{}
	return c, nil
}

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return l.Listener.Close()
}
