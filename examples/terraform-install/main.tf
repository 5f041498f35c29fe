resource "pilotlight_profile" "flatcar" {
  name    = "flatcar"
  install = { os = "flatcar", image = "disk" }
  images  = yamldecode(file("${path.module}/images.yaml")).images
  kernel  = "$${images.kernel}"
  initrd  = ["$${images.initrd}"]
  args    = ["console=tty0", "console=ttyS0"]

  # These are for the installed system.
  butane   = file("${path.module}/node.yaml")
  metadata = { ssh_keys = var.ssh_keys }
  bundles  = [pilotlight_bundle.token.name]
}

resource "pilotlight_bundle" "token" {
  name  = "token"
  files = [{ path = "/etc/cluster/token", content_wo = var.token, mode = "0400" }]
}

# One machine runs the command, once every machine has its files. It stands in for "kubeadm init".
resource "pilotlight_bootstrap" "cluster" {
  name    = "cluster"
  members = length(var.machines)
  command = "sha256sum /etc/cluster/token >/var/bootstrapped"
}

resource "pilotlight_group" "machine" {
  for_each = var.machines

  name      = each.key
  selector  = { mac = each.value.mac }
  profile   = pilotlight_profile.flatcar.name
  disk      = each.value.disk
  bootstrap = pilotlight_bootstrap.cluster.name
  metadata  = { hostname = each.key }
}

resource "pilotlight_reprovision" "machine" {
  for_each = var.reprovision

  machine = pilotlight_group.machine[each.key].mac
  key     = each.value
}

resource "pilotlight_wait" "ready" {
  for_each = var.machines

  machine = pilotlight_group.machine[each.key].mac
  attempt = try(pilotlight_reprovision.machine[each.key].attempt, null)
}

output "addresses" {
  value = { for name, wait in pilotlight_wait.ready : name => wait.address }
}
