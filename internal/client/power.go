package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Power queues an action. It is idempotent, unless it is a cycle with no key.
func (c *Client) Power(ctx context.Context, machine string, r lifecycle.PowerRequest) (machineStatus, error) {
	request := post(machinePath(machine)+"/power", wire.Power{PowerRequest: r})
	request.once = r.Action == lifecycle.PowerCycle && r.Key == ""
	return fetch[machineStatus](ctx, c, request)
}

// PowerAll queues an action for all the machines, or for none.
func (c *Client) PowerAll(ctx context.Context, r wire.PowerAll) ([]machineStatus, error) {
	return fetchList[machineStatus](ctx, c, action("/power", r))
}

// AwaitPower waits for the action that a status shows to end, and returns an error unless it is done.
// It outlasts a restart of the server.
func (c *Client) AwaitPower(ctx context.Context, queued machineStatus) (machineStatus, error) {
	for m := queued; ; {
		switch p := m.Power; {
		case p == nil || p.Number != queued.Power.Number:
			return m, errors.New("its power action was overtaken by another, or its group has lost its BMC")
		case p.Step == lifecycle.PowerFailed && p.Failure != "":
			return m, errors.New(p.Failure)
		case p.Step == lifecycle.PowerFailed:
			return m, fmt.Errorf("its power %s was not done; see pilotlight events", p.Action)
		case !p.Step.Active():
			return m, nil
		case !pause(ctx):
			return m, fmt.Errorf("its power %s has not ended, and the server goes on with it", p.Action)
		}
		if now, err := c.Machine(ctx, string(m.MAC)); err == nil {
			m = now
		} else if !IsTemporary(err) && ctx.Err() == nil {
			return m, err
		}
	}
}

// ReadBMCs asks BMCs now, many at once. One that cannot be asked has that as its problem.
func (c *Client) ReadBMCs(ctx context.Context, ids []string) []wire.BMCReading {
	return wire.ReadBMCs(ids, func(id string) wire.BMCReading {
		reading, err := get[wire.BMCReading](ctx, c, "/bmcs/"+url.PathEscape(id)+"/power")
		if err != nil {
			return wire.BMCReading{BMC: id, Problem: fmt.Sprintf("BMC %q was not asked: %v", id, err)}
		}
		return reading
	})
}

// Media copies a machine's boot media, or with no machine, that of any. It returns the server's warnings.
func (c *Client) Media(ctx context.Context, machine string, to io.Writer) (warnings []string, _ error) {
	path := "/media"
	if machine != "" {
		path = machinePath(machine) + path
	}
	response, err := c.send(ctx, call{path: path})
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.Header.Get("Content-Type") != "application/octet-stream" {
		return nil, notOurs(response)
	}
	_, err = io.Copy(to, response.Body)
	return response.Header.Values(wire.MediaHeader), err
}

// Leases lists the addresses that are leased, reserved or in quarantine.
func (c *Client) Leases(ctx context.Context) ([]wire.Lease, error) {
	return fetchList[wire.Lease](ctx, c, call{path: "/leases"})
}

// ReleaseLease frees an address, unless another machine has it now.
func (c *Client) ReleaseLease(ctx context.Context, seen wire.Lease) error {
	return c.do(ctx, post("/leases/"+seen.Address+"/release", wire.ReleaseLease{MAC: seen.MAC}), nil)
}
