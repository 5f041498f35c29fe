package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
)

func (a *app) token() *cobra.Command {
	var readOnly bool
	create := a.remote("create NAME", "Make a token, and print its secret once", func(ctx context.Context, api *client.Client, args []string) error {
		token, err := api.CreateToken(ctx, args[0], readOnly)
		if err != nil {
			return err
		}
		return a.show(token, func() { a.printf("%s\n", token.Secret) })
	})
	create.Flags().BoolVar(&readOnly, "read-only", false, "the token may read and wait, but change nothing")

	list := a.remote("list", "List the named tokens", func(ctx context.Context, api *client.Client, _ []string) error {
		tokens, err := api.Tokens(ctx)
		if err != nil {
			return err
		}
		return a.show(tokens, func() {
			rows := [][]string{{"NAME", "ACCESS", "CREATED"}}
			for _, t := range tokens {
				rows = append(rows, []string{t.Name, "read" + when(!t.ReadOnly, "-write") + when(t.ReadOnly, "-only"), ago(t.Created)})
			}
			a.table(rows)
		})
	})

	revoke := a.remote("revoke NAME", "Revoke a token", func(ctx context.Context, api *client.Client, args []string) error {
		// A misspelt name must not look like a revocation.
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
	})
	revoke.ValidArgsFunction = a.completeFirst(tokenNames)
	return parent("token", "Make, list and revoke API tokens", create, list, revoke)
}

func tokenNames(ctx context.Context, api *client.Client) ([]string, error) {
	tokens, err := api.Tokens(ctx)
	var names []string
	for _, t := range tokens {
		names = append(names, t.Name)
	}
	return names, err
}
