variable "machines" {
  description = "Each machine's MAC address, the IP address that it is to have, and its BMC's URL, by its name."
  type        = map(object({ mac = string, address = string, bmc = string }))
}

variable "network" {
  description = "The network on which the server has --dhcp. It needs no other DHCP server."
  type        = object({ cidr = string, router = optional(string), dns = optional(list(string)) })
}

variable "bmc_username" {
  description = "An account on every BMC that may control power."
  type        = string
}

variable "bmc_passwords" {
  description = "That account's password, by the name of a machine. They are stored in neither the plan nor the state."
  type        = map(string)
  sensitive   = true
  ephemeral   = true
}

variable "ssh_keys" {
  description = "The public keys that may log in as the user core."
  type        = list(string)
}

variable "reprovision" {
  description = "Any text, such as today's date, by the name of a machine. Each new text power-cycles that machine, and erases it."
  type        = map(string)
  default     = {}
}
