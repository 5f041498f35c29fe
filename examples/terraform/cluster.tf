locals {
  machines = merge(
    { for name, mac in var.controllers : name => { mac = mac, role = "controller" } },
    { for name, mac in var.workers : name => { mac = mac, role = "worker" } },
  )
}

resource "pilotlight_profile" "role" {
  for_each = {
    controller = [pilotlight_bundle.control_plane.name, pilotlight_bundle.kubeconfig.name]
    worker     = [pilotlight_bundle.kubeconfig.name]
  }

  name   = each.key
  kernel = "/assets/vmlinuz"
  initrd = ["/assets/initrd.img"]
  args = [
    "ignition.config.url=$${pilotlight_url}/ignition?mac=$${netX/mac:hexhyp}",
    "flatcar.first_boot=1",
    "console=ttyS0",
  ]
  butane  = file("${path.module}/node.yaml")
  bundles = each.value
}

# One controller runs this, once every controller has its files.
resource "pilotlight_bootstrap" "control_plane" {
  name             = "control-plane"
  members          = length(var.controllers)
  unit             = "bootstrap.service"
  ready            = "systemctl is-active etcd-member.service && systemctl is-active kubelet.service"
  outputs          = { kubeconfig = { path = "/etc/kubernetes/pki/admin.conf" } }
  reset_on_destroy = var.reset_on_destroy
}

# A worker waits for the control plane, and for no other worker.
resource "pilotlight_bootstrap" "workers" {
  name             = "workers"
  members          = 1
  runs             = "each"
  after            = [pilotlight_bootstrap.control_plane.name]
  command          = "systemctl start kubelet.service"
  reset_on_destroy = var.reset_on_destroy
}

resource "pilotlight_group" "machine" {
  for_each = local.machines

  name      = each.key
  selector  = { mac = each.value.mac }
  profile   = pilotlight_profile.role[each.value.role].name
  bootstrap = each.value.role == "controller" ? pilotlight_bootstrap.control_plane.name : pilotlight_bootstrap.workers.name
  metadata  = { hostname = each.key, controller = each.value.role == "controller", etcd_user = var.etcd_user }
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

output "addresses" {
  value = { for name, wait in pilotlight_wait.ready : name => wait.address }
}
