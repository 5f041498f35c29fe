# The server downloads each of these once, checks its digest, and serves it to the machines.
files:
  - path: /opt/bin/kubeadm
    url: https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubeadm
    sha256: f9ce265434d306e59d800b26f3049b8430ba71f815947f4bacdcdc33359417fb
    mode: "0755"
  - path: /opt/bin/kubelet
    url: https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet
    sha256: 0e759f40bbc717c05227ae3994b77786f58f59ffa0137a34958c6b26fa5bcbbd
    mode: "0755"
  - path: /opt/bin/kubectl
    url: https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubectl
    sha256: ab60ca5f0fd60c1eb81b52909e67060e3ba0bd27e55a8ac147cbc2172ff14212
    mode: "0755"
  - path: /opt/cni/plugins.tgz
    url: https://github.com/containernetworking/plugins/releases/download/v1.8.0/cni-plugins-linux-amd64-v1.8.0.tgz
    sha256: ab3bda535f9d90766cccc90d3dddb5482003dd744d7f22bcf98186bf8eea8be6
    mode: "0644"
script: mkdir -p /opt/cni/bin && tar -xzf /opt/cni/plugins.tgz -C /opt/cni/bin --no-same-owner
