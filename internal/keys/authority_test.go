package keys

import (
	"fmt"
	"testing"
)

// What is in etcd can be read only for as long as this key stays the same.
func TestTheStoresKeyNeverChanges(t *testing.T) {
	got := fmt.Sprintf("%x", (&Authority{secret: []byte("a stand-in")}).StoreKey())
	if got != "24dbe20647979c70195e3f2689fe95874291f670196c7708587dba426f48ec62" {
		t.Errorf("the key is %s", got)
	}
}
