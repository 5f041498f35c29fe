package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/server"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// etcdPassword has no flag, which anyone could read in the process list.
const etcdPassword = "PILOTLIGHT_ETCD_PASSWORD"

func etcdFlags(f *pflag.FlagSet, etcd *server.Etcd, keyPath *string) {
	f.StringSliceVar(&etcd.Endpoints, "etcd-endpoints", nil, "the `URLs` of an etcd, which replicas share as their store")
	f.StringVar(&etcd.Prefix, "etcd-prefix", server.DefaultEtcdPrefix, "the `prefix` of all keys there")
	f.StringVar(&etcd.CAFile, "etcd-ca-file", "", "the `file` of the authority that vouches for etcd (default: the system's)")
	f.StringVar(&etcd.CertFile, "etcd-cert-file", "", "a certificate `file` to show to etcd")
	f.StringVar(&etcd.KeyFile, "etcd-key-file", "", "the `file` of that certificate's key")
	f.StringVar(&etcd.Username, "etcd-username", "", "the `user` to sign in to etcd as, with "+etcdPassword)
	f.StringVar(keyPath, "key-path", "", "the `folder` of the keys and admin.token, which are the same for all replicas (default: --state-path)")
}

func (a *app) replicas() *cobra.Command {
	list := a.remote("list", "List the servers that share the store", func(ctx context.Context, api *client.Client, _ []string) error {
		replicas, err := api.Replicas(ctx)
		if err != nil {
			return err
		}
		return a.show(replicas, func() {
			if a.printReplicas(replicas); len(replicas) == 0 {
				a.notef("This is a single server; see --etcd-endpoints.")
			}
		})
	})
	forget := a.destructive(a.remote("forget NAME", "Stop sending machines to a replica that is gone for good", func(ctx context.Context, api *client.Client, args []string) error {
		err := a.confirm(ctx, "Machines and clients will no longer be told of "+args[0]+".\nIf no other replica has its data directory, another's comes into force.")
		if err == nil {
			err = api.ForgetReplica(ctx, args[0])
		}
		if err == nil {
			a.notef("replica %s was forgotten; if it is running, it joins again", args[0])
		}
		return err
	}))
	return parent("replicas", "List and forget the servers that share a store", list, forget)
}

func (a *app) printReplicas(replicas []wire.Replica) {
	rows := [][]string{{"REPLICA", "VERSION", "API", "DIRECTORY", "NOTE"}}
	for _, r := range replicas {
		rows = append(rows, []string{r.Name, r.Version, r.APIURL, r.Directory, when(r.Self, "(this one) ") + r.Problem})
	}
	if len(replicas) > 0 {
		a.table(rows)
	}
}
