# Each machine has two groups. Its firmware sends only its MAC address, which selects the installer.
# The installer adds os=installed when it asks for the config to write to disk, which selects the other.

resource "pilotlight_profile" "installer" {
  name   = "flatcar-install"
  kernel = "/assets/flatcar/flatcar_production_pxe.vmlinuz"
  initrd = ["/assets/flatcar/flatcar_production_pxe_image.cpio.gz"]
  args = [
    "ignition.config.url=$${pilotlight_url}/ignition?mac=$${netX/mac:hexhyp}",
    "flatcar.first_boot=1",
    "installer.config_url=$${pilotlight_url}/ignition?mac=$${netX/mac:hexhyp}&os=installed&pilotlight=defer",
    "console=tty0",
    "console=ttyS0",
  ]
  butane = file("${path.module}/installer.yaml")
  # Once this unit has succeeded, the machine is sent to its disk until it is reprovisioned.
  installer = "installer.service"
}

# The installed system boots from its disk, so its profile needs no kernel.
resource "pilotlight_profile" "installed" {
  name    = "flatcar"
  butane  = file("${path.module}/installed.yaml")
  bundles = [pilotlight_bundle.token.name]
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

resource "pilotlight_group" "installed" {
  for_each = var.machines

  name      = each.key
  selector  = { mac = each.value.mac, os = "installed" }
  profile   = pilotlight_profile.installed.name
  bootstrap = pilotlight_bootstrap.cluster.name
  metadata  = { hostname = each.key, ssh_keys = var.ssh_keys }
}

resource "pilotlight_group" "installer" {
  for_each = var.machines

  name = "${each.key}-install"
  # The reference makes Terraform create this group after the other, and destroy it first.
  # So no installer starts before the config that it will ask for exists.
  selector = { mac = pilotlight_group.installed[each.key].mac }
  profile  = pilotlight_profile.installer.name
  metadata = { install_disk = each.value.disk, channel = "stable" }
}

resource "pilotlight_reprovision" "machine" {
  for_each = var.reprovision

  machine = pilotlight_group.installer[each.key].mac
  key     = each.value
}

resource "pilotlight_wait" "ready" {
  for_each = var.machines

  machine = pilotlight_group.installer[each.key].mac
  attempt = try(pilotlight_reprovision.machine[each.key].attempt, null)
}

output "addresses" {
  value = { for name, wait in pilotlight_wait.ready : name => wait.address }
}
