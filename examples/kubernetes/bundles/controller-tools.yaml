files:
  - path: /opt/bootstrap/flannel.yaml
    url: https://raw.githubusercontent.com/flannel-io/flannel/v0.28.9/Documentation/kube-flannel.yml
    sha256: e875824be2f552b45711dbda91af81b17eb961d00025d914d9fef18fad8f09c0
    mode: "0644"
  - path: /opt/bootstrap/etcd.tar.gz
    url: https://github.com/etcd-io/etcd/releases/download/v3.6.5/etcd-v3.6.5-linux-amd64.tar.gz
    sha256: 66bad39ed920f6fc15fd74adcb8bfd38ba9a6412f8c7852d09eb11670e88cac3
    mode: "0644"
script: tar -xzf /opt/bootstrap/etcd.tar.gz -C /opt/bin --no-same-owner --strip-components 1 --wildcards '*/etcdctl'
