variable "machines" {
  description = "Each machine's MAC address, by its name. One with several disks also needs a selector for the disk to erase."
  type        = map(object({ mac = string, disk = optional(map(string)) }))
}

variable "ssh_keys" {
  description = "The public keys that may log in as the user core."
  type        = list(string)
}

variable "token" {
  description = "A secret that every installed machine gets. It is stored in neither the plan nor the state."
  type        = string
  default     = "Stand-in for a secret.\n"
  sensitive   = true
  ephemeral   = true
}

variable "reprovision" {
  description = "Any text, such as today's date, by the name of a machine. Each new text lets the installer erase that machine once."
  type        = map(string)
  default     = {}
}
