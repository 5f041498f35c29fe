package journal

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

const (
	// answerWithin is how long one member gets.
	answerWithin = 2 * time.Second
	// electWithin is how long they all get, which is enough for an election.
	electWithin = 5 * time.Second
	retryPause  = 100 * time.Millisecond
)

// members talks to one of etcd's members at a time, and moves on when that fails. A
// client that had them all would send a share of its calls to one that is cut off.
type members struct {
	config Config

	mu     sync.Mutex
	index  int
	client *clientv3.Client
}

// failFast has a call to a member that is down return why, where it would wait for it.
func failFast(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return invoke(ctx, method, request, response, conn, append(options, grpc.WaitForReady(false))...)
}

func (m *members) current() (_ *clientv3.Client, index int, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.config; m.client == nil {
		config := clientv3.Config{
			Endpoints: []string{m.endpoint(m.index)}, TLS: c.TLS, Username: c.Username, Password: c.Password,
			MaxUnaryRetries: 2, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(failFast)},
		}
		if c.Username != "" { // it signs in before it returns
			config.DialTimeout = answerWithin
		}
		m.client, err = clientv3.New(config)
	}
	return m.client, m.index, err
}

func (m *members) endpoint(index int) string {
	return m.config.Endpoints[index%len(m.config.Endpoints)]
}

// leave moves on from a member, unless another call has already.
func (m *members) leave(index int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if index == m.index {
		m.index++
		m.disconnect()
	}
}

func (m *members) disconnect() {
	if m.client != nil {
		_ = m.client.Close() // nothing more is wanted of it
		m.client = nil
	}
}

// reply is etcd's answer to a transaction.
type reply struct {
	*clientv3.TxnResponse
	// repeated is true if an earlier try failed.
	repeated bool
}

// value returns what one of its gets found, or nil.
func (r reply) value(op int) []byte {
	if found := r.found(op); len(found) > 0 {
		return found[0].Value
	}
	return nil
}

func (r reply) found(op int) []*mvccpb.KeyValue { return r.Responses[op].GetResponseRange().Kvs }

// txn runs a transaction, which must bear repeating: one that failed may have been applied.
func (m *members) txn(ctx context.Context, when []clientv3.Cmp, then, otherwise []clientv3.Op) (reply, error) {
	for began, tries := time.Now(), 1; ; tries++ {
		client, index, err := m.current()
		if err == nil {
			call, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), answerWithin)
			var response *clientv3.TxnResponse
			response, err = client.Txn(call).If(when...).Then(then...).Else(otherwise...).Commit()
			if cancel(); err == nil {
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
			time.Sleep(retryPause)
		}
	}
}

// remedyFor is empty for an error that another member, or a later try, may not give.
func remedyFor(err error) string {
	switch {
	case errors.Is(err, rpctypes.ErrAuthFailed), errors.Is(err, rpctypes.ErrUserEmpty):
		return "; check --etcd-username and PILOTLIGHT_ETCD_PASSWORD"
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return "; let this user read and write all keys below --etcd-prefix"
	case errors.Is(err, rpctypes.ErrNoSpace):
		return "; compact and defragment etcd, and disarm its alarm"
	}
	return ""
}

// watch rings after each change to a key, and whenever it may have missed one. As
// it carries no data, it needs no revision, and no compaction can strand it.
func (m *members) watch(ctx context.Context, key string, ring func()) {
	for ctx.Err() == nil {
		m.mu.Lock()
		client := m.client
		m.mu.Unlock()
		if client != nil {
			for range client.Watch(clientv3.WithRequireLeader(ctx), key, clientv3.WithCreatedNotify()) {
				ring()
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
	}
}

func (m *members) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.disconnect()
}
