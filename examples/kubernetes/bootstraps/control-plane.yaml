members: 3
# The name must resolve to every controller, or to a load balancer in front of them.
command: /opt/bootstrap/init kubernetes.example.com
join: /opt/bootstrap/join
# It checks the certificate too, so that a rollout stops at one which no client would trust.
ready: &readyz curl -fsS --cacert /etc/kubernetes/pki/ca.crt --resolve kubernetes:6443:127.0.0.1 https://kubernetes:6443/readyz
health: *readyz
drain: /opt/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf drain "$(uname -n)" --ignore-daemonsets --delete-emptydir-data
min_ready: 2
outputs:
  kubeconfig:
    path: /etc/kubernetes/admin.conf
    max_age: 24h # so that it follows a renewal of its certificate
  join-command:
    command: /opt/bin/kubeadm token create --ttl 24h --print-join-command
    max_age: 12h
  # With this key, a controller decrypts the cluster's keys. kubeadm deletes them from the cluster after two hours.
  certificate-key:
    command: /opt/bin/kubeadm init phase upload-certs --upload-certs | tail -n 1
    max_age: 1h
  # With these, a controller removes the one that it replaces.
  credentials:
    command: cd /etc/kubernetes && tar -c admin.conf pki/etcd/ca.crt pki/etcd/healthcheck-client.*
    max_age: 24h
