locals {
  machines = merge(
    { for name, mac in var.controllers : name => { mac = mac, role = "controller" } },
    { for name, mac in var.workers : name => { mac = mac, role = "worker" } },
  )
  installer = yamldecode(file("${local.site}/profiles/flatcar-install.yaml"))
}

resource "pilotlight_profile" "installer" {
  name      = "flatcar-install"
  kernel    = local.installer.boot.kernel
  initrd    = local.installer.boot.initrd
  args      = local.installer.boot.args
  installer = local.installer.installer
  butane    = file("${local.site}/ignition/flatcar-install.yaml")
}

resource "pilotlight_profile" "role" {
  for_each = {
    controller = [pilotlight_bundle.downloads["controller-tools"].name, pilotlight_bundle.controller.name]
    worker     = [pilotlight_bundle.worker.name]
  }

  name    = each.key
  butane  = file("${local.site}/ignition/node.yaml")
  bundles = concat([pilotlight_bundle.downloads["kubernetes"].name], each.value)
}

resource "pilotlight_group" "installed" {
  for_each = local.machines

  name      = each.key
  selector  = { mac = each.value.mac, os = "installed" }
  profile   = pilotlight_profile.role[each.value.role].name
  bootstrap = each.value.role == "controller" ? pilotlight_bootstrap.control_plane.name : pilotlight_bootstrap.workers.name
  metadata  = { hostname = each.key }
}

resource "pilotlight_group" "installer" {
  for_each = local.machines

  name     = "${each.key}-install"
  selector = { mac = pilotlight_group.installed[each.key].mac } # so that it is created second
  profile  = pilotlight_profile.installer.name
  metadata = { install_disk = var.install_disk, channel = "stable" }
}

resource "pilotlight_reprovision" "machine" {
  for_each = var.reprovision

  machine = pilotlight_group.installer[each.key].mac
  key     = each.value
}

resource "pilotlight_wait" "ready" {
  for_each = local.machines

  machine = pilotlight_group.installer[each.key].mac
  attempt = try(pilotlight_reprovision.machine[each.key].attempt, null)
}
