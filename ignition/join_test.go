//go:build linux

package ignition

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// The server relies on the limit: it gives the turn to another member afterwards.
func TestAJoinKeepsToItsLimitAndNeedsIntactOutputs(t *testing.T) {
	for served, want := range map[string]string{"token": "did not end in", "damaged": `cannot fetch the output "key"`} {
		n := newScriptNode(t)
		n.write("home/bin/join.sh", string(embedded("bin/join.sh")))
		n.tool("curl", "printf "+served+" >run/outputs/key; printf 200")
		n.write("run/join", fmt.Sprintf("server\tnone\nlimit\t3\noutputs\tkey=%s\ncommand\t%s\n",
			assets.NewBlob([]byte("token")).Digest, base64.StdEncoding.EncodeToString([]byte("sleep infinity"))))
		join := n.command()
		join.Args[1] = n.path("home/bin/join.sh")
		if out, err := join.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("given %q, it ends with %v: %s", served, err, out)
		}
	}
}
