variable "controllers" {
  description = "Each controller's MAC address, by its name."
  type        = map(string)
  default = {
    controller1 = "52:54:00:a1:9c:01"
    controller2 = "52:54:00:a1:9c:02"
    controller3 = "52:54:00:a1:9c:03"
  }
}

variable "workers" {
  description = "Each worker's MAC address, by its name."
  type        = map(string)
  default = {
    worker1 = "52:54:00:a1:9c:11"
    worker2 = "52:54:00:a1:9c:12"
  }
}

variable "assets" {
  description = "The cluster's files, by the names that Typhoon's assets_dist gives them. Stand-ins fill the gaps."
  type        = map(string)
  default     = {}
  sensitive   = true
  ephemeral   = true
}

variable "etcd_user" {
  description = "Who owns etcd's files. Flatcar runs it as 232, and Fedora CoreOS has a user named etcd."
  type        = string
  default     = "232"
}

variable "reprovision" {
  description = "Any text, such as today's date, by the name of a machine. Each new text provisions that machine again."
  type        = map(string)
  default     = {}
}

variable "reset_on_destroy" {
  description = "Whether a destroy also forgets the cluster's records, so that the next apply builds it again."
  type        = bool
  default     = false
}
