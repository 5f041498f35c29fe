package keys

import (
	"fmt"
	"testing"
)

// What is in etcd can be read only for as long as this holds.
func TestTheStoresKeyIsDerivedAsItWas(t *testing.T) {
	if got := fmt.Sprintf("%x", (&Authority{secret: []byte("a stand-in")}).StoreKey()); got != "24dbe20647979c70195e3f2689fe95874291f670196c7708587dba426f48ec62" {
		t.Errorf("it is now %s", got)
	}
}
