terraform {
  # Write-only arguments need 1.11, of Terraform or of OpenTofu.
  required_version = ">= 1.11"
  required_providers {
    pilotlight = { source = "pilotlight-boot/pilotlight" }
  }
}

# It finds a server on this host by itself. For another, set PILOTLIGHT_URL,
# PILOTLIGHT_TOKEN and PILOTLIGHT_CA_CERT.
provider "pilotlight" {}
