# One apply takes machines that are switched off to an installed cluster.

resource "pilotlight_subnet" "rack" {
  name   = "rack"
  cidr   = var.network.cidr
  router = var.network.router
  dns    = var.network.dns
}

resource "pilotlight_bmc" "machine" {
  for_each = var.machines

  name     = each.key
  url      = each.value.bmc
  username = var.bmc_username
  password = var.bmc_passwords[each.key]
}

resource "pilotlight_profile" "flatcar" {
  name     = "flatcar"
  install  = { os = "flatcar", image = "disk" }
  images   = yamldecode(file("${path.module}/images.yaml")).images
  kernel   = "$${images.kernel}"
  initrd   = ["$${images.initrd}"]
  args     = ["console=tty0", "console=ttyS0", "quiet"]
  butane   = file("${path.module}/node.yaml")
  metadata = { ssh_keys = var.ssh_keys }
}

# The command stands in for "kubeadm init".
resource "pilotlight_bootstrap" "cluster" {
  name    = "cluster"
  members = length(var.machines)
  command = "date >/var/bootstrapped"
}

resource "pilotlight_group" "machine" {
  for_each   = var.machines
  depends_on = [pilotlight_subnet.rack]

  name      = each.key
  selector  = { mac = each.value.mac }
  address   = each.value.address
  bmc       = pilotlight_bmc.machine[each.key].name
  profile   = pilotlight_profile.flatcar.name
  bootstrap = pilotlight_bootstrap.cluster.name
  metadata  = { hostname = each.key }
}

resource "pilotlight_power" "on" {
  for_each = var.machines

  machine = pilotlight_group.machine[each.key].mac
}

resource "pilotlight_reprovision" "machine" {
  for_each = var.reprovision

  machine = pilotlight_power.on[each.key].mac
  key     = each.value
  power   = true
}

resource "pilotlight_wait" "ready" {
  for_each   = var.machines
  depends_on = [pilotlight_power.on] # all of them, or the waits could take every one of Terraform's ten workers

  machine = pilotlight_group.machine[each.key].mac
  attempt = try(pilotlight_reprovision.machine[each.key].attempt, null)
}

output "addresses" {
  value = { for name, wait in pilotlight_wait.ready : name => wait.address }
}
