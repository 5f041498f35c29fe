// Terraform-provider-pilotlight is the plugin through which Terraform and
// OpenTofu drive a Pilotlight server.
package main

import (
	"context"
	"log"

	"github.com/pilotlight-boot/pilotlight/internal/provider"
)

func main() {
	if err := provider.Serve(context.Background()); err != nil {
		log.Fatal(err)
	}
}
