# A worker waits for the control plane, and for no other worker.
members: 1
runs: each
after: [control-plane]
command: |
  export PATH=/opt/bin:$PATH
  kubeadm reset --force # an earlier try may have been interrupted
  bash /etc/kubernetes/join
ready: /opt/bin/kubectl --kubeconfig /etc/kubernetes/kubelet.conf get node "$(uname -n)"
health: curl -fsS http://127.0.0.1:10248/healthz
