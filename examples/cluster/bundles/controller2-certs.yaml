# Only controller2's group names this bundle, so no other machine can fetch it.
files:
  - {path: /etc/cluster/peer.pem, source: certs/controller2.txt, mode: "0400", owner: etcd, group: etcd}
