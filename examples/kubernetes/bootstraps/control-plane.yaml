members: 3
# The name must resolve to every controller, or to a load balancer in front of them.
command: /opt/bootstrap/init kubernetes.example.com
join: /opt/bootstrap/join
ready: curl --fail --silent --insecure https://127.0.0.1:6443/readyz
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
