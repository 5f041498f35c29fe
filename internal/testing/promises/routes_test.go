package promises_test

import (
	"net/http"
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/boot/web"
	"github.com/pilotlight-boot/pilotlight/internal/testing/promises"
)

func TestMachinesRoutes(t *testing.T) {
	var facts []string
	plain, sealed := web.Handlers(web.Config{})
	for listener, handler := range map[string]http.Handler{"boot": plain, "tls": sealed} {
		for _, route := range handler.(*echo.Echo).Routes() {
			facts = append(facts, listener+" "+route.Path+" "+route.Method)
		}
	}
	promises.Keep(t, "routes", facts)
}
