variable "endpoint" {
  description = "A DNS name that resolves to every controller, or to a load balancer in front of them."
  type        = string
  default     = "kubernetes.example.com"

  validation {
    condition     = can(regex("^[A-Za-z0-9.-]+$", var.endpoint))
    error_message = "Give only the name, with no scheme and no port."
  }
}

variable "controllers" {
  description = "Each controller's MAC address, by its name. A controller that replaces another takes its name."
  type        = map(string)
  default = {
    controller1 = "52:54:00:a1:9c:21"
    controller2 = "52:54:00:a1:9c:22"
    controller3 = "52:54:00:a1:9c:23"
  }
}

variable "workers" {
  description = "Each worker's MAC address, by its name."
  type        = map(string)
  default = {
    worker1 = "52:54:00:a1:9c:24"
    worker2 = "52:54:00:a1:9c:25"
  }
}

variable "disk" {
  description = "A selector for the disk that is erased, such as { pick = \"smallest\" }. A machine with only one needs none."
  type        = map(string)
  default     = null
}

variable "reprovision" {
  description = "Any text, such as today's date, by the name of a machine. Each new text provisions that machine again."
  type        = map(string)
  default     = {}
}
