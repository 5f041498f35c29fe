package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/server"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// etcdPassword has no flag, because anyone can read flags in the process list.
const etcdPassword = "PILOTLIGHT_ETCD_PASSWORD"

func etcdFlags(f *pflag.FlagSet, etcd *server.Etcd, keyPath *string) {
	f.StringSliceVar(&etcd.Endpoints, "etcd-endpoints", nil, "the `URLs` of the etcd cluster that replicas share")
	f.StringVar(&etcd.Prefix, "etcd-prefix", server.DefaultEtcdPrefix, "the `prefix` of Pilotlight's keys in etcd")
	f.StringVar(&etcd.CAFile, "etcd-ca-file", "", "the CA certificate `file` that verifies etcd (default: the system's)")
	f.StringVar(&etcd.CertFile, "etcd-cert-file", "", "the client certificate `file` for etcd")
	f.StringVar(&etcd.KeyFile, "etcd-key-file", "", "the private key `file` for --etcd-cert-file")
	f.StringVar(&etcd.Username, "etcd-username", "", "the etcd `user`, whose password is in "+etcdPassword)
	f.StringVar(keyPath, "key-path", "",
		"the `folder` of the keys and admin.token, which all replicas share (default: --state-path)")
}

func (a *app) replicas() *cobra.Command {
	list := a.remote("list", "List the servers that share the store", a.listReplicas)
	forget := a.remote("forget NAME", "Stop sending machines to a replica that is permanently gone", a.forgetReplica)
	return parent("replicas", "List and forget the servers that share a store", list, a.destructive(forget))
}

func (a *app) listReplicas(ctx context.Context, api *client.Client, _ []string) error {
	replicas, err := api.Replicas(ctx)
	return a.result(replicas, err, func() { a.printReplicas(replicas) })
}

func (a *app) forgetReplica(ctx context.Context, api *client.Client, args []string) error {
	err := a.confirm(ctx, "Machines and clients will no longer be sent to "+args[0]+".\n"+
		"If no other replica has the same data directory, another replica's becomes active.")
	if err == nil {
		err = api.ForgetReplica(ctx, args[0])
	}
	if err == nil {
		a.notef("replica %s was forgotten; if it is running, it joins again", args[0])
	}
	return err
}

func (a *app) printReplicas(replicas []wire.Replica) {
	if len(replicas) == 0 {
		a.notef("This is a single server; see --etcd-endpoints.")
		return
	}
	a.table(rowsOf(replicas, "REPLICA,VERSION,API,DIRECTORY,NOTE", func(r wire.Replica) []string {
		return []string{r.Name, r.Version, r.APIURL, r.Directory, when(r.Self, "(this one) ") + r.Problem}
	}))
}
