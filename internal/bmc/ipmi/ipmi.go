// Package ipmi drives a BMC by IPMI 2.0.
package ipmi

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/command/chassis"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
)

const (
	// tries is how often a request is sent, as UDP may lose it.
	tries = 5
	// supermicro is that vendor's number with IANA.
	supermicro = 10876
)

// Session is a bmc.Controller.
type Session struct {
	api *client.Client
}

// Open logs in with cipher suite 17, or else 3. Both encrypt, which the library's other choices need not.
func Open(ctx context.Context, b *bmc.BMC, timing bmc.Timing) (*Session, error) {
	endpoint := b.Endpoint()
	host := endpoint.Host
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	var failure error
	// Each has a client of its own, as the library's list of suites loses the cause, and tries a wrong password twice.
	for _, suite := range []types.CipherSuiteID{types.CipherSuiteID17, types.CipherSuiteID3} {
		api, err := client.NewClient(host, endpoint.Port, b.Username, b.Password)
		if err != nil {
			return nil, err
		}
		// An operator may control power, and some BMCs give such an account no more.
		s := &Session{api.WithCipherSuiteID(suite).WithMaxPrivilegeLevel(types.PrivilegeLevelOperator).
			WithTimeout(timing.Answer / (3 * tries)).WithRetry(tries - 1)}
		if failure = api.Connect(ctx); failure == nil {
			return s, nil
		}
		s.Close()
		switch text := strings.ToLower(failure.Error()); {
		case strings.Contains(text, "authentication capabilities"):
			return nil, errors.New("it does not answer; check its url, its cable and the route to it, " +
				"and that IPMI over LAN is turned on")
		case strings.Contains(text, "rakp2 authentication code"), strings.Contains(text, "unauthorized name"):
			return nil, bmc.Finalf("it refuses the username or the password; correct them")
		}
	}
	return nil, fmt.Errorf("it gives no session with cipher suite 17 or 3 (%w); "+
		"turn one of them on, and give the account the role of an operator", failure)
}

// Close ends the session even if the caller's context has ended.
func (s *Session) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	_ = s.api.Close(ctx) // the BMC drops it within a minute
}

func refused(err error) bool { return errors.As(err, new(*types.ResponseError)) }

// Identity has no addresses, as IPMI knows only the BMC's own.
func (s *Session) Identity(ctx context.Context) (bmc.Identity, error) {
	answer, err := s.api.GetSystemGUID(ctx)
	switch {
	case refused(err):
		return bmc.Identity{}, nil
	case err != nil:
		return bmc.Identity{}, err
	}
	return bmc.Identity{UUID: bmc.ReadUUID(hex.EncodeToString(answer.GUID[:]))}, nil
}

func (s *Session) Power(ctx context.Context) (bmc.State, error) {
	status, err := s.api.GetChassisStatus(ctx)
	switch {
	case err != nil:
		return "", err
	case status.PowerIsOn:
		return bmc.On, nil
	}
	return bmc.Off, nil
}

// SetPower never asks for a cycle, which a repeated packet would make two.
func (s *Session) SetPower(ctx context.Context, want bmc.State) error {
	control := chassis.ChassisControlPowerDown
	if want == bmc.On {
		control = chassis.ChassisControlPowerUp
	}
	_, err := s.api.ChassisControl(ctx, control)
	return err
}

func (s *Session) SetBoot(ctx context.Context, boot bmc.Boot) error {
	const setBootOptions, validBitClearing, notOnTimeout = 0x08, 3, 0x08
	// Without this the flags lapse after a minute. A BMC that refuses it is still asked for the boot.
	_, err := s.api.RawCommand(ctx, types.NetFnChassisRequest, setBootOptions, []byte{validBitClearing, notOnTimeout},
		"Set System Boot Options")
	if err != nil && !refused(err) {
		return err
	}
	device, kind := types.BootDeviceSelectorForcePXE, types.BIOSBootTypeLegacy
	if boot.UEFI {
		kind = types.BIOSBootTypeEFI
	}
	if boot.Device == bmc.Disk {
		about, err := s.api.GetDeviceID(ctx)
		if err != nil {
			return err
		}
		if device = types.BootDeviceSelectorForceHardDrive; boot.UEFI && about.ManufacturerID == supermicro {
			device = 0x24 >> 2 // its own number for a disk under UEFI
		}
	}
	return s.api.SetBootDevice(ctx, device, kind, false)
}
