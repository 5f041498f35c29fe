# shellcheck shell=bash
# Every script on the node reads this. A container fails kubeadm's checks of the kernel, and has no
# registry. Each init, join and token is also noted, so that a test can follow them from outside.
kubeadm() {
  [[ $1 != @(init|join|token) || $2 == phase ]] || { mkdir -p /var/notes && echo >>"/var/notes/$1"; }
  if [[ $1 == @(init|join) && $2 != phase ]]; then
    set -- "$@" --ignore-preflight-errors={SystemVerification,ImagePull,Swap,NumCPU} \
      --ignore-preflight-errors=FileContent--proc-sys-net-ipv4-ip_forward
  elif [[ $1 == token ]] && rm /etc/lab-stall-first-token 2>/dev/null; then
    sleep infinity
  fi
  command /opt/bin/kubeadm "$@"
}
/opt/bin/kubeadm() { kubeadm "$@"; }
