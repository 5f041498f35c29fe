# Each worker joins once the control plane is ready, without waiting for the others.
members: 1
runs: each
after: [control-plane]
# Stands in for "kubeadm join".
command: install -D -m 0400 /etc/cluster/join-token /var/lib/cluster/joined
