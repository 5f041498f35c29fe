locals {
  machines = merge(
    { for name, mac in var.controllers : name => { mac = mac, role = "controller" } },
    { for name, mac in var.workers : name => { mac = mac, role = "worker" } },
  )
  roles = {
    controller = {
      bundles   = [pilotlight_bundle.downloads["controller-tools"].name, pilotlight_bundle.controller.name]
      bootstrap = pilotlight_bootstrap.control_plane.name
    }
    worker = { bundles = [pilotlight_bundle.worker.name], bootstrap = pilotlight_bootstrap.workers.name }
  }
  profile = yamldecode(file("${local.site}/profiles/node.yaml"))
}

resource "pilotlight_profile" "node" {
  name    = "node"
  install = { os = "flatcar", image = "disk", disk = var.disk }
  images  = local.profile.images
  kernel  = local.profile.boot.kernel
  initrd  = local.profile.boot.initrd
  args    = local.profile.boot.args
  butane  = file("${local.site}/ignition/node.yaml")
  bundles = [pilotlight_bundle.downloads["kubernetes"].name]
}

resource "pilotlight_group" "machine" {
  for_each = local.machines

  name      = each.key
  selector  = { mac = each.value.mac }
  profile   = pilotlight_profile.node.name
  bundles   = local.roles[each.value.role].bundles
  bootstrap = local.roles[each.value.role].bootstrap
  metadata  = { hostname = each.key }
}

resource "pilotlight_reprovision" "machine" {
  for_each = var.reprovision

  machine = pilotlight_group.machine[each.key].mac
  key     = each.value
}

resource "pilotlight_wait" "ready" {
  for_each = local.machines

  machine = pilotlight_group.machine[each.key].mac
  attempt = try(pilotlight_reprovision.machine[each.key].attempt, null)
}
