package dhcp

import (
	"net/netip"
	"sync"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
)

// offerKept allows for firmware that collects offers before it takes one.
const offerKept = 30 * time.Second

// offers keeps an address that is on offer from other clients. It only saves NAKs: the store decides.
type offers struct {
	mu        sync.Mutex
	byAddress map[netip.Addr]heldOffer
	byMAC     map[groups.MAC]netip.Addr
}

type heldOffer struct {
	mac   groups.MAC
	until time.Time
}

func (o *offers) make(v addressing.View, x exchange) (netip.Addr, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	mac, asked := x.who.MAC, x.named()
	if again, found := o.byMAC[mac]; found {
		asked = again
	}
	address, err := v.Offer(x.who, asked, func(a netip.Addr) bool {
		held := o.byAddress[a]
		return held.mac != mac && v.Now.Before(held.until) || x.link.isIn(netip.PrefixFrom(a, 32))
	})
	if err != nil {
		return address, err
	}
	delete(o.byAddress, o.byMAC[mac])
	delete(o.byMAC, o.byAddress[address].mac) // so neither map outgrows the pools
	o.byAddress[address], o.byMAC[mac] = heldOffer{mac, v.Now.Add(offerKept)}, address
	return address, nil
}

// withdraw ends a client's offer, unless that is of the address which it is taking from another replica.
func (o *offers) withdraw(mac groups.MAC, taking netip.Addr) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if address, found := o.byMAC[mac]; found && address != taking {
		delete(o.byAddress, address)
		delete(o.byMAC, mac)
	}
}
