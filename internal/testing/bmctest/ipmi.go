package bmctest

import (
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/handlers"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/transport/udp"
	"github.com/bougou/go-ipmi/pkg/types"
)

// IPMI is a BMC that keeps the bytes of its boot options, which ipmi_sim does not.
type IPMI struct {
	*Machine
	URL string

	mu      sync.Mutex
	options []string
}

// BootOptions returns each parameter that was set, in hex.
func (i *IPMI) BootOptions() []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.options)
}

// NewIPMI serves a machine on loopback until the test ends. vendor is its number with IANA.
func NewIPMI(t testing.TB, m *Machine, vendor uint32, suites ...types.CipherSuiteID) *IPMI {
	t.Helper()
	guid, _ := hex.DecodeString(strings.ReplaceAll(m.UUID, "-", ""))
	slices.Reverse(guid) // as IPMI specifies
	controller := bmc.New(bmc.DeviceInfo{IPMIVersion: 0x20, ManufacturerID: vendor}, [16]byte(guid), mock.New())
	user, err := controller.Users.Add(2, Username)
	if err != nil {
		t.Fatal(err)
	}
	user.SetPassword([]byte(Password))
	user.Enabled, user.ChannelAccess[1] = true, bmc.UserChannelAccess{MaxPrivilege: bmc.PrivilegeLevelOperator, Enabled: true}
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	i, registry := &IPMI{Machine: m, URL: "ipmi://" + conn.LocalAddr().String()}, handlers.NewRegistry()
	handlers.RegisterAllHandlers(registry)
	on := func(command types.Command, handle func(data []byte) []byte) {
		registry.RegisterFunc(command, func(_ context.Context, _ *handlers.HandlerContext, data []byte) (
			[]byte, types.CompletionCode, error,
		) {
			return handle(data), 0, nil
		})
	}
	on(types.CommandGetSystemGUID, func([]byte) []byte { return guid })
	on(types.CommandChassisControl, func(data []byte) []byte { m.Switch(data[0] == 1); return nil })
	on(types.CommandGetChassisStatus, func([]byte) []byte {
		if m.IsOn() {
			return []byte{1, 0, 0}
		}
		return []byte{0, 0, 0}
	})
	on(types.CommandSetSystemBootOptions, func(data []byte) []byte {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.options = append(i.options, fmt.Sprintf("% x", data))
		return nil
	})
	serving := server.NewServer(controller, udp.Wrap(conn), server.WithHandlerRegistry(registry), server.WithCipherSuites(suites))
	go func() { _ = serving.Serve(t.Context()) }() // until it is closed
	t.Cleanup(func() { _ = serving.Close() })
	return i
}
