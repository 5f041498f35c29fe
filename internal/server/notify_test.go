package server_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// receiver accepts webhooks, and checks their signatures.
type receiver struct {
	url string

	mu     sync.Mutex
	status int
	tries  []string // the id of each
	taken  []string
}

func newReceiver(t *testing.T, keyFolder string) *receiver {
	r := &receiver{status: http.StatusOK}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		secret, _ := os.ReadFile(filepath.Join(keyFolder, "webhook.secret"))
		key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(string(secret), "whsec_"))
		mac, id := hmac.New(sha256.New, key), request.Header.Get("webhook-id")
		_, _ = fmt.Fprintf(mac, "%s.%s.%s", id, request.Header.Get("webhook-timestamp"), body)
		var m struct {
			Type string
			Data lifecycle.Event
		}
		if len(key) < 24 || request.Header.Get("webhook-signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) || json.Unmarshal(body, &m) != nil {
			t.Errorf("a bad webhook: %v %s", request.Header, body)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.tries = append(r.tries, id)
		if r.status == http.StatusOK && m.Type == "machine.stage" {
			r.taken = append(r.taken, string(m.Data.Stage))
		} else if r.status == http.StatusOK {
			r.taken = append(r.taken, m.Type+": "+m.Data.Message)
		}
		w.WriteHeader(r.status)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/secret-path"
	return r
}

func (r *receiver) answer(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

func (r *receiver) await(t *testing.T, tries, taken int) (ids, messages []string) {
	t.Helper()
	st.Eventually(t, "webhooks", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		ids, messages = slices.Clone(r.tries), slices.Clone(r.taken)
		return len(ids) >= tries && len(messages) >= taken
	})
	return ids, messages
}

func TestWebhooksOutlastAnOutageAndARestart(t *testing.T) {
	s := st.New(t, st.Cluster(1))
	r := newReceiver(t, s.Config.StatePath)
	stuck := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer stuck.Close()
	defer s.Stop()
	s.Config.WebhookURLs = []string{stuck.URL, r.url}
	r.answer(http.StatusServiceUnavailable)
	s.Start()
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	if ids, _ := r.await(t, 2, 0); ids[0] != ids[1] {
		t.Errorf("a second try has another id: %v", ids)
	}
	s.Stop()
	r.answer(http.StatusOK)
	s.Start()
	r.await(t, 0, 5)
	st.Eventually(t, "the last to be counted", func() bool { return strings.Contains(scrape(s), `result="delivered"} 5`) })
	s.Stop()
	s.Start()
	s.API("POST", "/machines/node1/reprovision", "{}")
	if _, got := r.await(t, 0, 6); strings.Join(got, " ") != "booting enrolled confirmed bootstrapped ready expected" {
		t.Errorf("it was told: %v", got)
	}
	if strings.Contains(s.Log(), "secret-path") {
		t.Error("the log has the receiver's URL")
	}
}

func TestWebhooksReportEachKindOfProblemOnce(t *testing.T) {
	s := st.New(t, st.Cluster(1))
	r := newReceiver(t, s.Config.StatePath)
	s.Config.WebhookURLs, s.Config.NoticeEvery = []string{r.url}, 5*time.Millisecond
	s.Start()
	st.Must(t, s.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()))
	r.await(t, 0, 2) // its two stages
	if s.Node(st.MAC(1), "127.0.0.2").Boot(t.Context()) == nil {
		t.Fatal("a second address got the config")
	}
	st.Must(t, os.Remove(filepath.Join(s.Config.DataPath, "groups/node1.yaml")))
	r.await(t, 0, 4)
	st.Write(t, s.Config.DataPath, st.Files{"groups/bad.yaml": "nonsense: 1"})
	_, got := r.await(t, 0, 5)
	for i, want := range []string{"machine.withheld: 127.0.0.2", `machine.problem: its group "node1" is gone`, "definitions.problem: "} {
		st.Contains(t, got[2+i], want)
	}
}

func scrape(s *st.Server) string {
	return s.Do("GET", s.APIURL+"/metrics", "", "Authorization", "Bearer "+s.Token).Body
}

func TestMetrics(t *testing.T) {
	s := st.Start(t, st.Cluster(2))
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Must(t, node.StepUntil(t.Context(), "confirmed"))
	s.Get("/made-up-by-a-stranger")
	if status := s.Do("GET", s.APIURL+"/metrics", "").Status; status != http.StatusUnauthorized {
		t.Errorf("with no token, the status is %d", status)
	}
	text := scrape(s)
	st.Contains(t, text, `pilotlight_machines{stage="confirmed"} 1`, `pilotlight_machines{stage="ready"} 0`, "pilotlight_ready 1",
		`pilotlight_bootstrap_members_confirmed{bootstrap="cluster"} 1`, `pilotlight_bootstrap_state{bootstrap="cluster",state="waiting"} 1`,
		`pilotlight_http_requests_total{code="200",listener="boot",route="/ignition"} 1`, `{code="204",listener="tls",route="/node/v1/enrol"} 1`,
		`{code="401",listener="api",route="/metrics"} 1`, `{code="404",listener="boot",route=""} 1`, "pilotlight_store_commit_duration_seconds_count")
	if found := regexp.MustCompile(`52:54|node1|stranger`).FindString(text); found != "" {
		t.Errorf("a label has %q", found)
	}

	s = st.Start(t, st.Kept(2, "min_ready: 1"))
	s.BringUp(2)
	s.StartRollout("another-key")
	text = scrape(s)
	st.Contains(t, text, `pilotlight_machines_health{health="up"} 2`, `pilotlight_machines_health{health="silent"} 0`,
		"pilotlight_machines_behind 2", "pilotlight_machines_outdated 0", `pilotlight_bootstrap_min_ready{bootstrap="cluster"} 1`,
		`pilotlight_rollout_state{rollout="bootstrap/cluster",state="running"} 1`, `pilotlight_rollout_machines{rollout="bootstrap/cluster"} 2`,
		`pilotlight_rollout_machines_updated{rollout="bootstrap/cluster"} 0`, `pilotlight_rollout_problem{rollout="bootstrap/cluster"} 0`)
	alerts, err := os.ReadFile("../../examples/prometheus/alerts.yaml")
	st.Must(t, err)
	for _, name := range regexp.MustCompile(`pilotlight_\w+`).FindAllString(string(alerts), -1) {
		st.Contains(t, text, "# TYPE "+name+" ")
	}
}
