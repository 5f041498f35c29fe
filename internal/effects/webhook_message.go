package effects

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// message is a webhook's body.
type message struct {
	Type      string          `json:"type"`
	Timestamp time.Time       `json:"timestamp"`
	Data      lifecycle.Event `json:"data"`
}

// messagesOf returns the messages for an event. Most events have none.
func messagesOf(e lifecycle.Event) (messages []message) {
	add := func(kind string) { messages = append(messages, message{kind, e.Time, e}) }
	if e.Stage != "" {
		add("machine.stage")
	}
	if e.Health != "" {
		add("machine.health")
	}
	switch {
	case e.Rollout != "":
		add("rollout." + strings.TrimPrefix(e.Kind, lifecycle.RolloutEvent))
	case e.Kind == "withheld":
		add("machine.withheld")
	case e.Kind == "problem" && e.Machine != "":
		add("machine.problem")
	case e.Kind == "problem":
		add("definitions.problem")
	}
	return messages
}

// id is the same at every try. It includes the time, as a restore reuses sequence numbers.
func (m message) id() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d", m.Type, m.Data.Seq, m.Timestamp.UnixMilli()))
	return fmt.Sprintf("msg_%x", sum[:16])
}

// sign returns the headers of the Standard Webhooks specification.
func sign(key []byte, id string, body []byte, now time.Time) http.Header {
	at := strconv.FormatInt(now.Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write(append([]byte(id+"."+at+"."), body...))
	return http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"pilotlight"},
		"Webhook-Id": {id}, "Webhook-Timestamp": {at},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
}
