package store

import (
	"net/netip"

	"github.com/pilotlight-boot/pilotlight/internal/addressing"
)

var leasesBucket = &bucket{name: "leases", decode: decodeJSON(func(s *state, key string, l *addressing.Lease) {
	address, _ := netip.ParseAddr(key) // setLease wrote it
	s.leases.Set(address, l)
})}

// Addressing returns the subnets, the reservations and the leases. A view from ReadFleet has no leases.
func (v View) Addressing() addressing.View {
	return addressing.View{Site: v.Snapshot.Site, Book: v.state.leases, Now: v.Now}
}

// Addressing returns the subnets, the reservations and the leases.
func (tx *Tx) Addressing() addressing.View {
	return addressing.View{Site: tx.Snapshot().Site, Book: tx.state.leases, Now: tx.Now}
}

// PutLeases stores the records of addresses.
func (tx *Tx) PutLeases(leases ...addressing.Lease) {
	for _, l := range leases {
		tx.setLease(l.Address, &l)
		tx.put(leasesBucket, []byte(l.Address.String()), l)
	}
}

// SweepLeases deletes the records that are of no more use.
func (tx *Tx) SweepLeases() {
	for _, address := range tx.Addressing().Obsolete() {
		tx.setLease(address, nil)
		tx.delete(leasesBucket, []byte(address.String()))
	}
}

func (tx *Tx) setLease(address netip.Addr, l *addressing.Lease) {
	var old *addressing.Lease
	if was, found := tx.state.leases.Get(address); found {
		old = &was
	}
	tx.do(func(s *state) { s.leases.Set(address, l) }, func(s *state) { s.leases.Set(address, old) })
}
