package ignition

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// maxMadeUp bounds the labels that a trial makes up.
const maxMadeUp = 64

var queryRead = regexp.MustCompile(`\.query\b(\.mac\b)?|\.raw_query\b`)

// Try calls render as if one of the plan's machines had asked, and returns what
// is wrong. It makes up the labels that only a real request could give.
func Try(req Request, render func(Request) []Fault) []Fault {
	readsQuery := false
	note := func(text string) {
		for _, match := range queryRead.FindAllStringSubmatch(text, -1) {
			readsQuery = readsQuery || match[1] == ""
		}
	}
	note(req.Template)
	given := req
	req.Include = func(name string) (string, bool) {
		text, found := given.include(name)
		note(text)
		return text, found
	}
	req.Labels = req.Plan.Group.Labels()
	if req.Labels.MAC() == "" {
		req.Labels = req.Labels.WithMAC("02:00:00:00:00:01")
	}

	var first []Fault
	// A name, a number and a path: one of them suits most fields.
	for _, value := range []string{"x", "1", "/x"} {
		faults := tryWith(req, value, render)
		if !strings.Contains(req.Template, "{{") {
			return certain(faults)
		}
		if faults == nil || !readsQuery {
			return faults
		}
		if first == nil {
			first = faults
		}
	}
	for i := range first {
		first[i].Unsure = !first[i].Always
	}
	return first
}

// tryWith adds each key that is found missing to the query. If it is still
// missing then, the template was not looking for it there.
func tryWith(req Request, value string, render func(Request) []Fault) (faults []Fault) {
	values, _ := url.ParseQuery(req.Labels.Query())
	for range maxMadeUp {
		req.RawQuery = values.Encode()
		faults = render(req)
		if len(faults) == 0 || faults[0].key == "" || values.Has(faults[0].key) {
			break
		}
		values.Set(faults[0].key, value)
		if strings.EqualFold(faults[0].key, "uuid") {
			values.Set(faults[0].key, "00000000-0000-4000-8000-000000000001")
		}
	}
	return faults
}

// Check returns what is wrong with the config that Render would make, and Butane's and Ignition's warnings.
func (r *Renderer) Check(req Request) (faults, warnings []Fault) {
	user, faults := r.user(req)
	if faults == nil {
		warnings = user.warnings
	}
	if faults == nil && user.timesOut && req.Plan.Managed() {
		warnings = append(slices.Clone(warnings), Fault{Field: "ignition.timeouts.http_total", Warning: true,
			Message: "also ends a machine's wait for its sealed config, so one that is held for approval, " +
				"or that boots while the server is down, fails its boot; remove it"})
	}
	if faults == nil && (req.Plan.Managed() || req.Plan.Profile.ConfiguresInstaller()) {
		faults = slices.Clone(user.clashes)
	}
	// This fault only holds machines, so that a stored profile cannot stop a start.
	if len(faults) == 0 && req.Plan.Profile.ConfiguresInstaller() {
		return user.asInstaller().checkInstaller(req.Plan.Profile.Installer), warnings
	}
	if isRaw(req.Plan.Profile.IgnitionID) {
		return certain(faults), warnings
	}
	return faults, warnings
}
