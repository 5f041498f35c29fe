# The pins, the scripts and the Butane configs are the files in the folder above.

locals {
  site          = "${path.module}/.."
  control_plane = yamldecode(file("${local.site}/bootstraps/control-plane.yaml"))
}

resource "pilotlight_bootstrap" "control_plane" {
  name      = "control-plane"
  members   = length(var.controllers)
  command   = "/opt/bootstrap/init ${var.endpoint}"
  join      = "/opt/bootstrap/join"
  ready     = local.control_plane.ready
  health    = local.control_plane.health
  drain     = local.control_plane.drain
  min_ready = floor(length(var.controllers) / 2) + 1
  outputs = {
    # Every plan reads this one. With a max_age, no plan or destroy could be made while the cluster is down.
    kubeconfig      = { path = "/etc/kubernetes/admin.conf" }
    join-command    = { command = "/opt/bin/kubeadm token create --ttl 24h --print-join-command", max_age = "12h" }
    certificate-key = { command = "/opt/bin/kubeadm init phase upload-certs --upload-certs | tail -n 1", max_age = "1h" }
    credentials = {
      command = "cd /etc/kubernetes && tar -c admin.conf pki/etcd/ca.crt pki/etcd/healthcheck-client.*"
      max_age = "24h"
    }
  }
}

resource "pilotlight_bootstrap" "workers" {
  name    = "workers"
  members = 1
  runs    = "each"
  after   = [pilotlight_bootstrap.control_plane.name]
  command = <<-EOT
    export PATH=/opt/bin:$PATH
    kubeadm reset --force # an earlier try may have been interrupted
    bash /etc/kubernetes/join
  EOT
  ready   = "/opt/bin/kubectl --kubeconfig /etc/kubernetes/kubelet.conf get node \"$(uname -n)\""
  health  = "curl -fsS http://127.0.0.1:10248/healthz"
}

resource "pilotlight_bundle" "downloads" {
  for_each = { for name in ["kubernetes", "controller-tools"] : name => yamldecode(file("${local.site}/bundles/${name}.yaml")) }

  name   = each.key
  files  = each.value.files
  script = each.value.script
}

resource "pilotlight_bundle" "controller" {
  name = "controller"
  files = [
    for script in ["init", "join"] :
    { path = "/opt/bootstrap/${script}", source = "${local.site}/bundles/scripts/${script}", mode = "0755" }
  ]
}

resource "pilotlight_bundle" "worker" {
  name  = "worker"
  files = [{ path = "/etc/kubernetes/join", output = "${pilotlight_bootstrap.control_plane.name}/join-command" }]
}
