package api_test

import (
	"encoding/json"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func TestALinkGivesOneSessionWithItsTokensRights(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	as := func(secret, method, path string) st.Reply {
		return s.API(method, path, "", "Authorization", "Bearer "+secret)
	}
	signIn := func(token string) string {
		var link wire.Link
		var session wire.Session
		st.Must(t, json.Unmarshal([]byte(as(token, "POST", "/links").Body), &link))
		_, code, _ := strings.Cut(link.URL, "=")
		want(t, as(code, "GET", "/status"), 401)
		st.Must(t, json.Unmarshal([]byte(as(code, "POST", "/sessions").Body), &session))
		want(t, as(code, "POST", "/sessions"), 401)
		want(t, as(session.Secret, "GET", "/status"), 200)
		return session.Secret
	}
	admin := signIn(s.Token)
	for path, method := range map[string]string{"/backup": "GET", "/tokens": "GET", "/links": "POST", "/sessions": "POST"} {
		want(t, as(admin, method, path), 403, "a session may not")
	}
	want(t, as(strings.Replace(admin, "_", "_9", 1), "GET", "/status"), 401)

	token, err := s.Client().CreateToken(t.Context(), "watcher", true)
	st.Must(t, err)
	watcher := signIn(token.Secret)
	want(t, as(watcher, "POST", "/machines/node1/reprovision"), 403, "read-only")
	st.Must(t, s.Client().RevokeToken(t.Context(), "watcher"))
	want(t, as(watcher, "GET", "/status"), 401)
}

func TestTheDashboardNeedsNoTokenAndHasAPolicy(t *testing.T) {
	s := st.Start(t, nil)
	page := s.Do("GET", s.APIURL+"/", "")
	want(t, page, 200, "page/main.js")
	st.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	st.Contains(t, s.Do("GET", s.APIURL+"/page/main.js", "").Header.Get("Content-Type"), "javascript")
	st.Contains(t, s.Do("GET", s.APIURL+"/page/../api/v1/status", "").Body, "404 page not found")
	want(t, s.Do("GET", s.APIURL+"/api/v1/fleet", ""), 401)
}

func TestFleetCountsSearchesAndPages(t *testing.T) {
	s := st.Start(t, st.Cluster(12))
	node := s.Node(st.MAC(11), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	_, err := node.Report(t.Context(), "failure\tthe Disk is full")
	st.Must(t, err)
	for query, groups := range map[string]string{
		"limit=3": "node11 node1 node2", "offset=9": "node9 node10 node12", "offset=99": "", "search=disk+NODE1": "node11",
		"search=52540000000c": "node12", "only=problems": "node11", "only=expected&limit=1": "node1", "only=unapproved": "",
	} {
		var fleet wire.Fleet
		st.Must(t, json.Unmarshal([]byte(s.API("GET", "/fleet?"+query, "").Body), &fleet))
		var got []string
		for _, m := range fleet.Items {
			got = append(got, m.Group)
		}
		if strings.Join(got, " ") != groups || fleet.Counts.Total != 12 || fleet.Counts.Problems != 1 {
			t.Errorf("%s gives %v and %+v", query, got, fleet.Counts)
		}
	}
	want(t, s.API("GET", "/fleet?only=broken", ""), 422, "only")
}
