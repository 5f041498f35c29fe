# Once any three machines have their files, one runs the command. The others join as they come.
members: 3
command: sha256sum /etc/cluster/token >/var/bootstrapped # it stands in for something like kubeadm init
join: sha256sum /etc/cluster/token >/var/joined
