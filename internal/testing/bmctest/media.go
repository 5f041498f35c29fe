package bmctest

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
)

// slot is a virtual drive. The first is for a floppy.
type slot struct {
	image    string
	ejecting int
}

// Insert leaves an image in its first drive for a CD.
func (r *Redfish) Insert(image string) { r.locked(func() { r.slots[1].image = image }) }

func (r *Redfish) mediaPath() string {
	if r.MediaUnderSystem {
		return r.systemPath() + "/VirtualMedia"
	}
	return managerPath + "/VirtualMedia"
}

func (r *Redfish) addMedia(on router) {
	const importPath, taskPath = managerPath + "/Actions/Oem/EID_674_Manager.ImportSystemConfiguration", "/redfish/v1/Tasks/1"
	on("GET "+managerPath, func(x exchange) {
		body := object{"Model": r.Model, "FirmwareVersion": r.Firmware}
		if !r.MediaUnderSystem {
			body["VirtualMedia"] = link(r.mediaPath())
		}
		if r.Vendor == "Dell Inc." {
			body["Actions"] = object{"Oem": object{"#OemManager.ImportSystemConfiguration": object{"target": importPath}}}
		}
		x.send(http.StatusOK, body)
	})
	importing := 0
	on("POST "+importPath, func(x exchange) {
		if text := string(x.body); strings.Contains(text, "ServerBoot.1#FirstBootDevice") && strings.Contains(text, "VCD-DVD") {
			importing = slowness
		}
		x.ResponseWriter.Header().Set("Location", taskPath)
		x.WriteHeader(http.StatusAccepted)
	})
	on("GET "+taskPath, func(x exchange) {
		if importing--; importing > 0 {
			x.send(http.StatusAccepted, object{"TaskState": "Running"})
			return
		} else if importing == 0 {
			r.BootOnce(r.device("VCD-DVD"))
		}
		x.send(http.StatusOK, object{"TaskState": "Completed"})
	})
	on("GET "+r.mediaPath(), func(x exchange) { x.send(http.StatusOK, collection(r.mediaPath(), len(r.slots))) })
	inSlot := func(pattern string, handle func(exchange, *slot)) {
		method, rest, _ := strings.Cut(pattern, " ")
		on(method+" "+r.mediaPath()+"/{n}"+rest, func(x exchange) {
			n, _ := strconv.Atoi(x.PathValue("n"))
			handle(x, &r.slots[n-1])
		})
	}
	inSlot("GET", r.getSlot)
	inSlot("POST /Actions/VirtualMedia.InsertMedia", r.insert)
	inSlot("POST /Actions/VirtualMedia.EjectMedia", r.eject)
	inSlot("PATCH", func(x exchange, s *slot) {
		switch {
		case !r.checkETag(x):
		case !r.InsertByPatch || !x.has("Inserted"):
			x.refuse(http.StatusMethodNotAllowed, "Base.1.8.PropertyNotWritable", "Image is read-only.")
		case strings.Contains(string(x.body), `"Inserted":false`):
			s.image = ""
		default:
			r.insert(x, s)
		}
	})
}

func (r *Redfish) getSlot(x exchange, s *slot) {
	if s.ejecting > 0 {
		if s.ejecting--; s.ejecting == 0 {
			s.image = ""
		}
	}
	body := object{"MediaTypes": []string{"CD", "DVD"}, "Image": s.image, "Inserted": s.image != ""}
	if s == &r.slots[0] {
		body["MediaTypes"] = []string{"Floppy", "USBStick"}
	}
	if !r.InsertByPatch {
		body["Actions"] = object{
			"#VirtualMedia.InsertMedia": object{"target": x.URL.Path + "/Actions/VirtualMedia.InsertMedia"},
			"#VirtualMedia.EjectMedia":  object{"target": x.URL.Path + "/Actions/VirtualMedia.EjectMedia"},
		}
	}
	r.sendTagged(x, body)
}

func (r *Redfish) insert(x exchange, s *slot) {
	var sent struct{ Image, TransferProtocolType string }
	switch _ = json.Unmarshal(x.body, &sent); {
	case r.FirstSlotFails && s == &r.slots[1]:
		x.refuse(http.StatusBadRequest, "Base.1.8.ActionNotSupported", "This slot is for a browser.")
	case r.slots[1].image+r.slots[2].image != "":
		x.refuse(http.StatusInternalServerError, "IDRAC.2.8.VRM0012", "An image is connected already.")
	case r.RefusesInserted && x.has("Inserted"):
		x.refuse(http.StatusBadRequest, "Base.1.8.PropertyUnknown", "The property is not in the list.")
	case r.NeedsProtocol && sent.TransferProtocolType != "HTTP":
		x.refuse(http.StatusBadRequest, "Base.1.8.ActionParameterMissing", "TransferProtocolType is required.")
	case r.PlainURL && (strings.ContainsAny(sent.Image, "?=") || !strings.HasSuffix(sent.Image, ".iso")):
		x.refuse(http.StatusBadRequest, "Base.1.8.PropertyValueFormatError", "Image has a bad format.")
	default:
		s.image, r.version = sent.Image, r.version+1
	}
}

func (r *Redfish) eject(x exchange, s *slot) {
	switch {
	case string(x.body) != "{}":
		x.refuse(http.StatusBadRequest, "Base.1.8.MalformedJSON", "The body is not an empty object.")
	case s.image == "":
		x.refuse(http.StatusInternalServerError, "IDRAC.2.8.VRM0009", "No image is connected.")
	case r.SlowEject:
		s.ejecting = slowness
	default:
		s.image = ""
	}
}
