package ignition

import (
	"archive/tar"
	"bytes"
	"sync"

	"github.com/pilotlight-boot/pilotlight/assets"
)

func agentScripts() []string {
	return []string{
		"agent.sh", "bootstrap.sh", "firmware.sh", "health.sh", "idle.sh", "join.sh", "layout.sh", "log.sh", "measure.sh",
		"place.sh", "rollout.sh", "step.sh", "stopped.sh", "tpm.sh", "turn.sh", "update.sh",
	}
}

func baseScripts() []string { return []string{"common.sh", "hardware.sh", "hook.sh"} }

const agentUnit = "pilotlight-agent.service"

func agentUnits() []string {
	return []string{
		agentUnit, "pilotlight-assets.service", "pilotlight-assets.target", "pilotlight-step@.service", CommandUnit,
	}
}

// Agent returns a tar of the agent's scripts and units, with which a rollout replaces a node's.
// Its digest tells this agent from another.
var Agent = sync.OnceValue(func() *assets.Blob {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	add := func(folder string, names ...string) {
		for _, name := range names { // a buffer takes everything
			contents := embedded(folder + name)
			_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(contents))})
			_, _ = archive.Write(contents)
		}
	}
	add("bin/", append(baseScripts(), agentScripts()...)...)
	add("units/", append(agentUnits(), "pilotlight-hold.service")...)
	_ = archive.Close()
	return assets.NewBlob(data.Bytes())
})
