package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) addLeases() {
	route(s, "GET /leases", "list-leases", "List the addresses that are leased, reserved or in quarantine",
		func(context.Context, *struct{}) (out *reply[wire.List[wire.Lease]], err error) {
			s.Store.Read(func(v store.View) { out, err = list(leasesOf(v)) })
			return out, err
		})
	route(s, "POST /leases/{address}/release", "release-lease", "Free an address whose holder is gone", s.releaseLease)
}

func leasesOf(v store.View) (leases []wire.Lease) {
	site, all := v.Addressing(), map[netip.Addr]wire.Lease{}
	for address, mac := range site.Reservations() {
		all[address] = wire.Lease{State: "reserved", MAC: mac}
	}
	for l := range site.Book.All() {
		if l.InForce(v.Now) && l.MAC == "" {
			all[l.Address] = wire.Lease{State: "quarantined", Expires: l.Expires, Conflict: l.Conflict}
		} else if l.InForce(v.Now) {
			all[l.Address] = wire.Lease{State: "leased", MAC: l.MAC, Hostname: l.Hostname, Expires: l.Expires}
		}
	}
	for _, address := range slices.SortedFunc(maps.Keys(all), netip.Addr.Compare) {
		l := all[address]
		if l.Address = address.String(); site.NetworkOf(address) != nil {
			l.Subnet = site.NetworkOf(address).ID
		}
		if named := v.Snapshot.Index.Naming(l.MAC); len(named) > 0 {
			l.Group = named[0].ID
		}
		leases = append(leases, l)
	}
	return leases
}

func (s *server) releaseLease(ctx context.Context, in *struct {
	Address string `path:"address"`
	Body    *wire.ReleaseLease
}) (*struct{}, error) {
	address, err := netip.ParseAddr(in.Address)
	if err != nil {
		return nil, invalid("address", fmt.Errorf("%q is not an IP address", in.Address))
	}
	seen := cmp.Or(in.Body, &wire.ReleaseLease{}).MAC
	return nil, s.act(ctx, func(tx *store.Tx) error {
		l, _ := tx.Addressing().Book.Get(address)
		switch {
		case !l.InForce(tx.Now):
		case l.MAC != seen:
			return wire.Problemf(http.StatusConflict, "nothing was done, because %s is held by %s; look again, and send that mac",
				address, cmp.Or(l.MAC, "no machine"))
		default:
			tx.PutLeases(tx.Addressing().Released(l))
			tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: "address-released", Actor: tx.Actor,
				Message: fmt.Sprintf("%s was freed from %s", address, cmp.Or(l.MAC, "quarantine"))})
		}
		return nil
	})
}
