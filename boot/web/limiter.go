package web

import (
	"net/netip"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

const trackedAddresses = 1 << 16

// limiter gives each address a rate, and bursts of two seconds' worth.
type limiter struct {
	perSecond int
	buckets   *lru.Cache[netip.Addr, *rate.Limiter]
}

func newLimiter(perSecond int) *limiter {
	buckets, _ := lru.New[netip.Addr, *rate.Limiter](trackedAddresses) // fails only for a size below one
	return &limiter{perSecond, buckets}
}

// allow lets loopback through, where a proxy may stand in front of a whole fleet.
func (l *limiter) allow(from netip.Addr) bool {
	if l.perSecond == 0 || from.IsLoopback() {
		return true
	}
	bucket, ok := l.buckets.Get(from)
	if !ok {
		bucket = rate.NewLimiter(rate.Limit(l.perSecond), 2*l.perSecond)
		l.buckets.Add(from, bucket)
	}
	return bucket.Allow()
}
