package journal

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

const (
	// answerWithin is how long one member has to answer.
	answerWithin = 2 * time.Second
	// electWithin is how long all members have, which is enough for an election.
	electWithin = 5 * time.Second
	retryPause  = 100 * time.Millisecond
	// slowestLink is in bytes a second.
	slowestLink = 256 << 10
)

type (
	ops        = []etcd.Op
	conditions = []etcd.Cmp
	keyValue   = mvccpb.KeyValue
)

// members talks to one of etcd's members at a time, and moves on when that fails. A
// client that had them all would send a share of its calls to one that is cut off.
type members struct {
	config Config

	mu     sync.Mutex
	index  int
	client *etcd.Client
}

// failFast makes a call to a member that is down return the cause, and not wait for it.
func failFast(ctx context.Context, method string, request, response any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return invoke(ctx, method, request, response, conn, append(options, grpc.WaitForReady(false))...)
}

func (m *members) current() (_ *etcd.Client, index int, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.config; m.client == nil {
		config := etcd.Config{
			Endpoints: []string{m.endpoint(m.index)}, TLS: c.TLS, Username: c.Username, Password: c.Password,
			MaxUnaryRetries: 2, Logger: zap.NewNop(),
			// HTTPS_PROXY is for downloads.
			DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(failFast), grpc.WithNoProxy()},
		}
		if c.Username != "" { // it signs in before it returns
			config.DialTimeout = answerWithin
		}
		m.client, err = etcd.New(config)
	}
	return m.client, m.index, err
}

func (m *members) endpoint(index int) string {
	return m.config.Endpoints[index%len(m.config.Endpoints)]
}

// leave disconnects from a member and moves to the next, unless another call already has.
func (m *members) leave(index int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if index != m.index {
		return
	}
	if m.client != nil {
		_ = m.client.Close() // it will not be used again
	}
	m.index, m.client = index+1, nil
}

// reply is etcd's answer to a transaction.
type reply struct {
	*etcd.TxnResponse
	retried bool
}

// first returns the first key that a get found, or an empty one.
func (r reply) first(op int) *keyValue {
	if found := r.all(op); len(found) > 0 {
		return found[0]
	}
	return &keyValue{}
}

func (r reply) all(op int) []*keyValue { return r.Responses[op].GetResponseRange().Kvs }

func (m *members) do(ctx context.Context, all ...etcd.Op) (reply, error) {
	return m.txn(ctx, nil, all, nil)
}

// ErrNoSpace means that etcd has reached its quota, and refuses every write.
var ErrNoSpace = rpctypes.ErrNoSpace

// txn runs a transaction, which must be idempotent: a try that failed may have been applied.
func (m *members) txn(ctx context.Context, when conditions, then, otherwise ops) (reply, error) {
	return m.largeTxn(ctx, 0, when, then, otherwise)
}

// largeTxn is txn with time for that many bytes to cross a slow link.
func (m *members) largeTxn(ctx context.Context, size uint64, when conditions, then, otherwise ops) (reply, error) {
	patience := answerWithin + time.Duration(size)*time.Second/slowestLink
	for began, tries := time.Now(), 1; ; tries++ {
		client, index, err := m.current()
		if err == nil {
			call, cancel := context.WithTimeout(etcd.WithRequireLeader(ctx), patience)
			var response *etcd.TxnResponse
			response, err = client.Txn(call).If(when...).Then(then...).Else(otherwise...).Commit()
			cancel()
			if err == nil {
				return reply{response, tries > 1}, nil
			}
		}
		if ctx.Err() == nil {
			m.leave(index)
		}
		remedy := remedyFor(err)
		if remedy != "" || ctx.Err() != nil || tries >= len(m.config.Endpoints) && time.Since(began) > electWithin {
			return reply{}, fmt.Errorf("%s: %w%s", m.endpoint(index), err, remedy)
		}
		if tries%len(m.config.Endpoints) == 0 {
			pause(ctx, retryPause)
		}
	}
}

// remedyFor returns "" for an error that is worth another try.
func remedyFor(err error) string {
	switch {
	case errors.Is(err, rpctypes.ErrAuthFailed), errors.Is(err, rpctypes.ErrUserEmpty):
		return "; check --etcd-username and PILOTLIGHT_ETCD_PASSWORD"
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return "; let this user read and write all keys below --etcd-prefix"
	case errors.Is(err, rpctypes.ErrNoSpace):
		return "; compact and defragment etcd, and then run etcdctl alarm disarm"
	}
	return ""
}

// watch signals changed after each change to a key, and whenever it may have missed one. As
// it carries no data, it needs no revision, and no compaction can strand it.
func (m *members) watch(ctx context.Context, key string, changed chan<- struct{}) {
	for ; ctx.Err() == nil; pause(ctx, retryPause) {
		m.mu.Lock()
		client := m.client
		m.mu.Unlock()
		if client != nil {
			for range client.Watch(etcd.WithRequireLeader(ctx), key, etcd.WithCreatedNotify()) {
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		}
	}
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
