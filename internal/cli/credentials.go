package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) token() *cobra.Command {
	var readOnly bool
	createToken := func(ctx context.Context, api *client.Client, args []string) error {
		token, err := api.CreateToken(ctx, args[0], readOnly)
		return a.result(token, err, func() { a.printf("%s\n", token.Secret) })
	}
	create := a.remote("create NAME", "Create a token, and print its secret once", createToken)
	create.Flags().BoolVar(&readOnly, "read-only", false, "the token may read and wait, but change nothing")
	list := a.remote("list", "List the named tokens", a.listTokens)
	revoke := a.remote("revoke NAME", "Revoke a token", a.revokeToken)
	revoke.ValidArgsFunction = a.completeFirst(tokenNames)
	return parent("token", "Create, list and revoke API tokens", create, list, revoke)
}

func (a *app) listTokens(ctx context.Context, api *client.Client, _ []string) error {
	tokens, err := api.Tokens(ctx)
	return a.result(tokens, err, func() {
		a.table(rowsOf(tokens, "NAME,ACCESS,CREATED", func(t wire.Token) []string {
			return []string{t.Name, cmp.Or(when(t.ReadOnly, "read-only"), "read-write"), ago(t.Created)}
		}))
	})
}

func (a *app) revokeToken(ctx context.Context, api *client.Client, args []string) error {
	// The API's revocation is idempotent, so a typo would look like a success.
	names, err := tokenNames(ctx, api)
	if err == nil && !slices.Contains(names, args[0]) && args[0] != "admin" {
		err = fmt.Errorf("there is no token %q; see pilotlight token list", args[0])
	}
	if err == nil {
		err = api.RevokeToken(ctx, args[0])
	}
	if err == nil {
		a.notef("token %q was revoked", args[0])
	}
	return err
}

func tokenNames(ctx context.Context, api *client.Client) ([]string, error) {
	tokens, err := api.Tokens(ctx)
	return mapped(tokens, func(t wire.Token) string { return t.Name }), err
}

func (a *app) dashboard() *cobra.Command {
	return a.remote("dashboard", "Print a one-time link that signs a browser in to the dashboard", a.showLink)
}

func (a *app) showLink(ctx context.Context, api *client.Client, _ []string) error {
	link, err := api.DashboardLink(ctx)
	return a.result(link, err, func() {
		a.printf("%s\n", link.URL)
		a.notef("It works once, until %s.", link.Expires.Local().Format(time.TimeOnly))
	})
}
