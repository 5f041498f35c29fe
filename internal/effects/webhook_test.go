package effects

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

func TestARetryLeavesADeadHTTP2Connection(t *testing.T) {
	var dead sync.Map
	receiver := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if first, _ := dead.LoadOrStore("first", r.RemoteAddr); first == r.RemoteAddr || r.ProtoMajor != 2 {
			<-r.Context().Done()
		}
	}))
	receiver.EnableHTTP2 = true
	receiver.StartTLS()
	defer receiver.Close()
	http.DefaultTransport.(*http.Transport).TLSClientConfig = receiver.Client().Transport.(*http.Transport).TLSClientConfig
	w := &Webhook{WebhookConfig: WebhookConfig{URL: receiver.URL}, client: &http.Client{Transport: newTransport(), Timeout: 2 * time.Second}}
	if _, err := w.post(t.Context(), message{}); err == nil {
		t.Fatal("the first connection is not dead")
	}
	w.client.Timeout = answerWithin
	if _, err := w.post(t.Context(), message{}); err != nil {
		t.Errorf("the second try: %v", err)
	}
}
