# What every controller needs. Any of the three may be the one to bootstrap.
directories:
  - {path: /var/lib/etcd, mode: "0700", owner: etcd, group: etcd}
files:
  - {path: /etc/cluster/ca.key, source: pki/ca-key.txt, mode: "0400"}
  - {path: /etc/cluster/manifests, source: manifests/}
  - path: /opt/cluster/bootstrap
    mode: "0755"
    content: |
      #!/bin/bash
      # Stands in for "kubectl apply". After a crash it is run again from the top.
      set -euo pipefail
      for manifest in /etc/cluster/manifests/*; do
        echo "applying $manifest"
        install -D -m 0644 -t /var/lib/cluster/applied "$manifest"
      done
      echo "the cluster is bootstrapped"
