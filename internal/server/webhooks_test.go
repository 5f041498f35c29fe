package server_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestAWrongSecretThatIsCorrectedLosesNoWebhook(t *testing.T) {
	t.Parallel()
	s := st.New(t, st.Cluster(1))
	r := newReceiver(t, s.Config.StatePath)
	s.Config.WebhookURLs = []string{r.url}
	r.answer(http.StatusBadRequest)
	s.Start()
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	r.await(t, 5, 0)
	if text := scrape(s); !strings.Contains(text, `result="dropped"} 0`) {
		t.Fatal("a message was given up")
	}
	r.await(t, 8, 0) // the first four times, and each of the others once
	st.Contains(t, scrape(s), "pilotlight_webhook_receivers_failing 1")
	st.Contains(t, s.Log(), "status 400", "webhook.secret")
	r.answer(http.StatusOK)
	if _, got := r.await(t, 0, 5); strings.Join(got, " ") != "booting enrolled confirmed bootstrapped ready" {
		t.Errorf("it was told: %v", got)
	}
	st.Contains(t, scrape(s), "pilotlight_webhook_receivers_failing 0", `result="dropped"} 0`)
}

func TestWebhooksThatAReceiverNeverTakesAreGivenUpOnRecord(t *testing.T) {
	t.Parallel()
	s := st.New(t, st.Cluster(1))
	r := newReceiver(t, s.Config.StatePath)
	behind, err := url.Parse(r.url)
	st.Must(t, err)
	choosy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		switch text := string(body); {
		case strings.Contains(text, `"stage":"enrolled"`):
			w.WriteHeader(http.StatusBadRequest)
		case strings.Contains(text, `"stage":"confirmed"`):
			w.WriteHeader(http.StatusInternalServerError)
		default:
			request.Body = io.NopCloser(strings.NewReader(text))
			httputil.NewSingleHostReverseProxy(behind).ServeHTTP(w, request)
		}
	}))
	t.Cleanup(choosy.Close)
	s.Config.WebhookURLs = []string{choosy.URL}
	s.Start()
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	if _, got := r.await(t, 0, 3); strings.Join(got, " ") != "booting bootstrapped ready" {
		t.Errorf("it was told: %v", got)
	}
	st.Contains(t, scrape(s), `result="dropped"} 2`)
	st.Contains(t, s.API("GET", "/events", "").Body, `"undelivered"`, "status 400", "status 500")
}
