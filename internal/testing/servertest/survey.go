package servertest

import (
	"fmt"
	"net/http"
)

// Disks returns the facts of solid-state SATA disks of these sizes in GB, which are their serials too.
func Disks(sizes ...int) (facts []string) {
	for i, size := range sizes {
		facts = append(facts, fmt.Sprintf(`disk NAME="sd%c" TYPE="disk" SIZE="%d100000000" ROTA="0" RM="0" RO="0" USB="0" `+
			`TRAN="sata" SERIAL="%[2]d" LINKS="/dev/disk/by-id/ata-%[2]d"`, 'a'+i, size))
	}
	return facts
}

// Survey does what the guard does under a profile's install. found describes any system on its disks.
func (s *Server) Survey(mac, profile, mode, found string, facts ...string) Reply {
	body := fmt.Sprintf("query\tmac=%s\nprofile\t%s\ninstall\t%s\ndisks\t2048\nfound\t%s\n", mac, profile, mode, found)
	for _, fact := range facts {
		body += "hardware\t" + fact + "\n"
	}
	return s.Do(http.MethodPost, s.TLSURL+"/node/v1/guard", body)
}
