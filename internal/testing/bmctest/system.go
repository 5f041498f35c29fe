package bmctest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type router func(pattern string, handle func(exchange))

func (r *Redfish) addSystem(on router) {
	system := r.systemPath()
	on("GET "+system, r.getSystem)
	on("POST "+system+"/Actions/ComputerSystem.Reset", r.reset)
	on("PATCH "+system, func(x exchange) { r.patchBoot(x, r.Settings != "holds") })
	on("PATCH "+system+"/Settings", func(x exchange) { r.patchBoot(x, r.Settings == "holds") })
	on("GET "+system+"/Settings", func(x exchange) {
		if r.Settings == "lacks" {
			r.sendTagged(x, object{"AssetTag": ""})
		} else {
			r.sendTagged(x, object{"Boot": r.boot})
		}
	})
	on("GET "+system+"/NICs", func(x exchange) { x.send(http.StatusOK, collection(system+"/NICs", len(r.MACs))) })
	on("GET "+system+"/NICs/{n}", func(x exchange) {
		n, _ := strconv.Atoi(x.PathValue("n"))
		x.send(http.StatusOK, object{"MACAddress": strings.ToUpper(r.MACs[n-1])})
	})
}

func (r *Redfish) resets() []string {
	if r.Resets == nil {
		return []string{"On", "ForceOff"}
	}
	return r.Resets
}

func (r *Redfish) getSystem(x exchange) {
	state := "Off"
	if r.poweringOff > 0 {
		if r.poweringOff--; r.poweringOff == 0 {
			r.Switch(false)
		}
		state = "PoweringOff"
	} else if r.IsOn() {
		state = "On"
	}
	targets, system := []string{"None", "Pxe", "Hdd", "Cd"}, r.systemPath()
	if r.Vendor == "Supermicro" {
		targets = append(targets, "UsbCd")
	}
	body := object{
		"UUID": r.UUID, "Manufacturer": r.Vendor, "PowerState": state, "EthernetInterfaces": link(system + "/NICs"),
		"Links": object{"ManagedBy": []object{link(managerPath)}},
		"Boot": struct {
			override
			Allowed []string `json:"BootSourceOverrideTarget@Redfish.AllowableValues"`
		}{r.boot, targets},
		"Actions": object{"#ComputerSystem.Reset": object{
			"target": system + "/Actions/ComputerSystem.Reset", "ResetType@Redfish.AllowableValues": r.resets()}},
	}
	if r.Settings != "" {
		body["@Redfish.Settings"] = object{"SettingsObject": link(system + "/Settings")}
	}
	if r.MediaUnderSystem {
		body["VirtualMedia"] = link(r.mediaPath())
	}
	r.sendTagged(x, body)
}

func (r *Redfish) reset(x exchange) {
	var asked struct{ ResetType string }
	_ = json.Unmarshal(x.body, &asked)
	on := asked.ResetType != "ForceOff" && (asked.ResetType != "PushPowerButton" || !r.IsOn())
	switch {
	case !slices.Contains(r.resets(), asked.ResetType):
		x.refuse(http.StatusBadRequest, "Base.1.8.ActionParameterNotSupported", "That ResetType is not supported.")
		return
	case on == r.IsOn() || r.poweringOff > 0:
		x.refuse(http.StatusConflict, "IDRAC.2.8.PSU501", "The server is in that state already.")
		return
	case on && r.cooling > 0:
		r.cooling--
		x.refuse(http.StatusConflict, "IDRAC.2.8.PSU502", "A power operation is in progress.")
		return
	case !on && r.SlowOff:
		r.poweringOff = slowness
	default:
		r.Switch(on)
	}
	if r.version++; on {
		r.boot.Target, r.boot.Enabled = "None", "Disabled"
	} else {
		r.cooling, r.inPOST = slowIf(r.RefusesOnAfterOff), slowIf(r.StaysInPOST)
	}
	if r.ActsAndRefuses {
		x.refuse(http.StatusConflict, "IDRAC.2.8.PSU501", "The server is in that state already.")
	}
}

func slowIf(quirk bool) int {
	if quirk {
		return slowness
	}
	return 0
}

func (r *Redfish) patchBoot(x exchange, takes bool) {
	var sent struct{ Boot override }
	_ = json.Unmarshal(x.body, &sent)
	switch boot := sent.Boot; {
	case !r.checkETag(x):
	case !takes:
		x.refuse(http.StatusBadRequest, "Base.1.8.PropertyNotWritable", "BootSourceOverrideTarget is read-only.")
	case r.StaysInPOST && (r.IsOn() || r.inPOST > 0):
		r.inPOST--
		x.refuse(http.StatusBadRequest, "iLO.2.15.UnableToModifyDuringSystemPOST", "")
	case r.NeedsMode && boot.Mode == "":
		x.refuse(http.StatusBadRequest, "Base.1.8.PropertyMissing", "BootSourceOverrideMode is required.")
	case r.RefusesMode && boot.Mode != "":
		x.refuse(http.StatusBadRequest, "Base.1.8.PropertyUnknown", "BootSourceOverrideMode is unknown.")
	case r.IgnoresBoot || boot.Enabled != "Once": // Supermicro takes a target alone, and does nothing
	default:
		if boot.Mode == "" && r.Vendor == "Supermicro" {
			boot.Mode = "Legacy"
		} else if boot.Mode == "" {
			boot.Mode = r.boot.Mode
		}
		r.boot, r.version = boot, r.version+1
		r.BootOnce(r.device(boot.Target))
	}
}

// device returns what a target boots.
func (r *Redfish) device(target string) string {
	virtual := "Cd"
	if r.Vendor == "Supermicro" {
		virtual = "UsbCd"
	} else if r.Vendor == "Dell Inc." && (r.Model != "15G Monolithic" || r.Firmware < "6") {
		virtual = "VCD-DVD"
	}
	switch target {
	case "Pxe":
		return "network"
	case "Hdd":
		return "disk"
	case virtual:
		return r.slots[1].image + r.slots[2].image
	}
	return "an empty drive"
}
