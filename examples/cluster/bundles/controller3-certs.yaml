# Only controller3's group names this bundle, so no other machine can fetch it.
files:
  - {path: /etc/cluster/peer.pem, source: certs/controller3.txt, mode: "0400", owner: etcd, group: etcd}
