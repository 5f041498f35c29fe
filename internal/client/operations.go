package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// A machine is named by its MAC address, or by the id of a group that selects it. An action's seen is
// nil, or the basis of a status that was shown: the server refuses the action if that has changed.

type machineStatus = lifecycle.MachineStatus
type gateStatus = lifecycle.BootstrapStatus

func machinePath(machine string) string { return "/machines/" + url.PathEscape(machine) }
func bootstrapPath(id string) string    { return "/bootstraps/" + url.PathEscape(id) }

// Status reads the state of the data directory and of every bootstrap.
func (c *Client) Status(ctx context.Context) (wire.Status, error) {
	return get[wire.Status](ctx, c, "/status")
}

// MachineFilter selects machines. An empty field selects all.
type MachineFilter struct{ Stage, Group, Bootstrap, Health string }

// Machines lists the machines that f selects.
func (c *Client) Machines(ctx context.Context, f MachineFilter) ([]machineStatus, error) {
	query := values("stage", f.Stage, "group", f.Group, "bootstrap", f.Bootstrap, "health", f.Health)
	return fetchList[machineStatus](ctx, c, call{path: "/machines", query: query})
}

// Counts counts the machines in each state.
func (c *Client) Counts(ctx context.Context) (wire.Counts, error) {
	fleet, err := fetch[wire.Fleet](ctx, c, call{path: "/fleet", query: values("limit", "0")})
	return fleet.Counts, err
}

// Machine reads one machine's status.
func (c *Client) Machine(ctx context.Context, machine string) (machineStatus, error) {
	return get[machineStatus](ctx, c, machinePath(machine))
}

// Explain returns what a machine would be served, and why, if it also sent these KEY=VALUE labels.
func (c *Client) Explain(ctx context.Context, machine string, labels []string) (wire.Explanation, error) {
	query := url.Values{"label": labels}
	return fetch[wire.Explanation](ctx, c, call{path: machinePath(machine) + "/explain", query: query})
}

// Approve releases a machine's secrets to an IP address or to a TPM.
func (c *Client) Approve(ctx context.Context, machine string, whom wire.Approve) (machineStatus, error) {
	return fetch[machineStatus](ctx, c, action(machinePath(machine)+"/approve", whom))
}

// Reprovision starts a machine's next attempt. With a key, it is idempotent.
func (c *Client) Reprovision(ctx context.Context, machine string, r wire.Reprovision) (machineStatus, error) {
	request := post(machinePath(machine)+"/reprovision", r)
	request.once = r.Key == ""
	return fetch[machineStatus](ctx, c, request)
}

// ReprovisionAll starts the next attempt of all the machines, or of none.
func (c *Client) ReprovisionAll(ctx context.Context, r wire.ReprovisionAll) ([]machineStatus, error) {
	return fetchList[machineStatus](ctx, c, action("/reprovision", r))
}

// CancelReprovisions takes all the machines back to the attempt that they had, or none.
func (c *Client) CancelReprovisions(ctx context.Context, seen []lifecycle.MachineBasis) ([]machineStatus, error) {
	return fetchList[machineStatus](ctx, c, action("/reprovision/cancel", wire.ReprovisionAll{Seen: seen}))
}

// Forget removes a machine's record, and returns its status without one.
func (c *Client) Forget(ctx context.Context, machine string, seen *lifecycle.MachineBasis) (machineStatus, error) {
	return fetch[machineStatus](ctx, c, action(machinePath(machine)+"/forget", wire.MachineAction{Seen: seen}))
}

// Replace moves a machine's record to a new mainboard, and returns the status of that.
func (c *Client) Replace(ctx context.Context, old, board string, seen *lifecycle.MachineBasis) (machineStatus, error) {
	request := wire.Replace{With: board, MachineAction: wire.MachineAction{Seen: seen}}
	return fetch[machineStatus](ctx, c, action(machinePath(old)+"/replace", request))
}

// Bootstrap reads a bootstrap's status.
func (c *Client) Bootstrap(ctx context.Context, id string) (gateStatus, error) {
	return get[gateStatus](ctx, c, bootstrapPath(id)+"/status")
}

// Release takes a bootstrap's grant from its holder.
func (c *Client) Release(ctx context.Context, id string, seen *lifecycle.GateBasis) (gateStatus, error) {
	return fetch[gateStatus](ctx, c, action(bootstrapPath(id)+"/release", wire.GateAction{Seen: seen}))
}

// Skip records that a bootstrap has run and is ready elsewhere.
func (c *Client) Skip(ctx context.Context, id string, seen *lifecycle.GateBasis) (gateStatus, error) {
	return fetch[gateStatus](ctx, c, action(bootstrapPath(id)+"/skip", wire.GateAction{Seen: seen}))
}

// Reset forgets that a bootstrap has run.
func (c *Client) Reset(ctx context.Context, id string, reset wire.Reset) (gateStatus, error) {
	return fetch[gateStatus](ctx, c, action(bootstrapPath(id)+"/reset", reset))
}

// Tokens lists the named tokens.
func (c *Client) Tokens(ctx context.Context) ([]wire.Token, error) {
	return fetchList[wire.Token](ctx, c, call{path: "/tokens"})
}

// CreateToken creates a token, and returns it with its secret.
func (c *Client) CreateToken(ctx context.Context, name string, readOnly bool) (wire.Token, error) {
	return fetch[wire.Token](ctx, c, action("/tokens", wire.Token{Name: name, ReadOnly: readOnly}))
}

// RevokeToken revokes a token. It is idempotent.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.do(ctx, call{method: http.MethodDelete, path: "/tokens/" + url.PathEscape(name)}, nil)
}

// DashboardLink returns a one-time URL that signs a browser in with the client's token.
func (c *Client) DashboardLink(ctx context.Context) (wire.Link, error) {
	link, err := fetch[wire.Link](ctx, c, post("/links", nil))
	link.URL = c.servers.all()[0] + link.URL // the first server is the one that answered
	return link, err
}

// Backup returns a backup as a stream. The caller must close it.
func (c *Client) Backup(ctx context.Context, stale bool) (io.ReadCloser, error) {
	response, err := c.send(ctx, call{path: "/backup", query: values("stale", fmt.Sprint(stale))})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
