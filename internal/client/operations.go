package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func machinePath(machine string) string { return "/machines/" + url.PathEscape(machine) }
func bootstrapPath(id string) string    { return "/bootstraps/" + url.PathEscape(id) }

// Status reads the state of the data directory and of every bootstrap.
func (c *Client) Status(ctx context.Context) (wire.Status, error) {
	return get[wire.Status](ctx, c, "/status")
}

// MachineFilter selects machines. An empty field selects all.
type MachineFilter struct{ Stage, Group, Bootstrap string }

// Machines lists machines.
func (c *Client) Machines(ctx context.Context, f MachineFilter) ([]lifecycle.MachineStatus, error) {
	list, err := fetch[wire.List[lifecycle.MachineStatus]](ctx, c, call{method: http.MethodGet, path: "/machines",
		query: values("stage", f.Stage, "group", f.Group, "bootstrap", f.Bootstrap)})
	return list.Items, err
}

// Machine reads one machine. Here and elsewhere, a machine is named by its MAC
// address or by the id of a group that selects it.
func (c *Client) Machine(ctx context.Context, machine string) (lifecycle.MachineStatus, error) {
	return get[lifecycle.MachineStatus](ctx, c, machinePath(machine))
}

// Explain says how a machine that also sent the labels, each as KEY=VALUE, would be answered.
func (c *Client) Explain(ctx context.Context, machine string, labels []string) (wire.Explanation, error) {
	return fetch[wire.Explanation](ctx, c, call{method: http.MethodGet, path: machinePath(machine) + "/explain", query: url.Values{"label": labels}})
}

// Approve releases a machine's secrets to an address, which may be empty if only
// one has asked. Here and below, seen is the basis of a status that was shown, or nil.
func (c *Client) Approve(ctx context.Context, machine, address string, seen *lifecycle.MachineBasis) (lifecycle.MachineStatus, error) {
	return fetch[lifecycle.MachineStatus](ctx, c, call{method: http.MethodPost, path: machinePath(machine) + "/approve",
		json: wire.Approve{Address: address, Seen: seen}, once: true})
}

// Reprovision starts a machine's next attempt. With a key, it is idempotent.
func (c *Client) Reprovision(ctx context.Context, machine, key string) (lifecycle.MachineStatus, error) {
	return fetch[lifecycle.MachineStatus](ctx, c, call{method: http.MethodPost, path: machinePath(machine) + "/reprovision",
		json: wire.Reprovision{Key: key}, once: key == ""})
}

// Bootstrap reads a bootstrap's status.
func (c *Client) Bootstrap(ctx context.Context, id string) (lifecycle.BootstrapStatus, error) {
	return get[lifecycle.BootstrapStatus](ctx, c, bootstrapPath(id)+"/status")
}

// ReprovisionAll starts the next attempt of all the machines, unless one is no longer as it was shown.
func (c *Client) ReprovisionAll(ctx context.Context, seen []lifecycle.MachineBasis) ([]lifecycle.MachineStatus, error) {
	list, err := fetch[wire.List[lifecycle.MachineStatus]](ctx, c, call{method: http.MethodPost, path: "/reprovision", json: wire.ReprovisionAll{Seen: seen}, once: true})
	return list.Items, err
}

// Release takes a bootstrap's grant from the holder that was shown.
func (c *Client) Release(ctx context.Context, id string, seen *lifecycle.GateBasis) (lifecycle.BootstrapStatus, error) {
	return fetch[lifecycle.BootstrapStatus](ctx, c, call{method: http.MethodPost, path: bootstrapPath(id) + "/release", json: wire.GateAction{Seen: seen}, once: true})
}

// Skip records that a bootstrap has run and is ready elsewhere.
func (c *Client) Skip(ctx context.Context, id string, seen *lifecycle.GateBasis) (lifecycle.BootstrapStatus, error) {
	return fetch[lifecycle.BootstrapStatus](ctx, c, call{method: http.MethodPost, path: bootstrapPath(id) + "/skip", json: wire.GateAction{Seen: seen}, once: true})
}

// Reset forgets that a bootstrap has run, unless it is no longer as it was shown.
func (c *Client) Reset(ctx context.Context, id string, reset wire.Reset) (lifecycle.BootstrapStatus, error) {
	return fetch[lifecycle.BootstrapStatus](ctx, c, call{method: http.MethodPost, path: bootstrapPath(id) + "/reset", json: reset, once: true})
}

// Tokens lists the named tokens.
func (c *Client) Tokens(ctx context.Context) ([]wire.Token, error) {
	list, err := get[wire.List[wire.Token]](ctx, c, "/tokens")
	return list.Items, err
}

// CreateToken makes a token, and returns it with its secret.
func (c *Client) CreateToken(ctx context.Context, name string, readOnly bool) (wire.Token, error) {
	return fetch[wire.Token](ctx, c, call{method: http.MethodPost, path: "/tokens", json: wire.Token{Name: name, ReadOnly: readOnly}, once: true})
}

// RevokeToken revokes a token. One that is not there is no error.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.do(ctx, call{method: http.MethodDelete, path: "/tokens/" + url.PathEscape(name)}, nil)
}

// DashboardLink returns a URL that signs a browser in with the client's token, once.
func (c *Client) DashboardLink(ctx context.Context) (wire.Link, error) {
	link, err := fetch[wire.Link](ctx, c, call{method: http.MethodPost, path: "/links"})
	link.URL = c.servers.all()[0] + link.URL // the one that answered
	return link, err
}

// Backup returns a backup as it arrives. The caller must close it.
func (c *Client) Backup(ctx context.Context, stale bool) (io.ReadCloser, error) {
	response, err := c.send(ctx, call{method: http.MethodGet, path: "/backup", query: values("stale", strconv.FormatBool(stale))})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
