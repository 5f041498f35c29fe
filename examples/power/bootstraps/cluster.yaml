# The command stands in for "kubeadm init".
members: 3
command: date >/var/bootstrapped
