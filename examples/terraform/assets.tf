# What must be on disk. The contents are write-only: the state has only keyed digests, and a file with no mode is 0600.

locals {
  # No key belongs in a repository, so each file has a stand-in.
  stand_ins = concat(
    formatlist("auth/%s", ["admin.conf", "controller-manager.conf", "scheduler.conf"]),
    formatlist("tls/etcd/%s", [
      "etcd-client-ca.crt", "etcd-client.crt", "etcd-client.key",
      "peer-ca.crt", "peer.crt", "peer.key", "server-ca.crt", "server.crt", "server.key",
    ]),
    formatlist("tls/k8s/%s", [
      "admin.crt", "admin.key", "aggregation-ca.crt", "aggregation-client.crt", "aggregation-client.key", "apiserver.crt",
      "apiserver.key", "ca.crt", "ca.key", "kubelet.crt", "service-account.key", "service-account.pub",
    ]),
    formatlist("static-manifests/kube-%s.yaml", ["apiserver", "controller-manager", "scheduler"]),
    formatlist("manifests/%s.yaml", ["bootstrap-token", "in-cluster-config", "kube-proxy", "node-approval", "node-renewal"]),
    formatlist("manifests/coredns/%s.yaml", ["account", "binding", "config", "deployment", "role", "service"]),
    formatlist("manifests/network/%s.yaml", ["account", "binding", "config", "daemonset", "role"]),
    ["kubelet/kubeconfig"],
  )
  assets = merge({ for name in local.stand_ins : name => "Stand-in for ${name}\n" }, var.assets)

  # Each tree has the assets whose names match its pattern. The part that the pattern captures is the file's path.
  trees = { for tree, pattern in {
    etcd      = "^tls/etcd/((?:peer|server).*)"
    pki       = "^(?:auth|tls/k8s)/(.*)|^tls/etcd/(etcd-client.*)"
    static    = "^static-manifests/(.*)"
    manifests = "^manifests/(.*)"
    } : tree => { for name, text in local.assets : coalesce(regex(pattern, name)...) => text if can(regex(pattern, name)) }
  }
}

resource "pilotlight_bundle" "control_plane" {
  name = "control-plane"
  directories = [
    { path = "/var/lib/etcd", mode = "0700", owner = var.etcd_user, group = var.etcd_user },
    { path = "/etc/ssl/etcd", mode = "0500", owner = var.etcd_user, group = var.etcd_user },
    { path = "/etc/ssl/etcd/etcd", mode = "0500", owner = var.etcd_user, group = var.etcd_user },
  ]
  files = [
    { path = "/etc/ssl/etcd/etcd", tree_wo = local.trees.etcd, mode = "0400", owner = var.etcd_user, group = var.etcd_user },
    # The control plane's pods run as nobody, and must read these.
    { path = "/etc/kubernetes/pki", tree_wo = local.trees.pki, owner = 65534, selinux = "container_file_t" },
    { path = "/etc/kubernetes/manifests", tree_wo = local.trees.static },
    { path = "/opt/bootstrap/assets/manifests", tree_wo = local.trees.manifests },
  ]
}

# The kubelet starts when this file appears, so profiles list this bundle last.
resource "pilotlight_bundle" "kubeconfig" {
  name  = "kubeconfig"
  files = [{ path = "/etc/kubernetes/kubeconfig", content_wo = local.assets["kubelet/kubeconfig"], mode = "0600" }]
}
