variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /etc/hostname
      overwrite: true
      contents:
        inline: {{quote .hostname}}
    - path: /etc/modules-load.d/kubernetes.conf
      contents:
        inline: |
          br_netfilter
    - path: /etc/sysctl.d/90-kubernetes.conf
      contents:
        inline: |
          net.ipv4.ip_forward = 1
    # Flatcar would otherwise reboot for an update, and might take every controller down at once.
    - path: /etc/flatcar/update.conf
      overwrite: true
      contents:
        inline: |
          REBOOT_STRATEGY=off
systemd:
  units:
    # It restarts until kubeadm has written its config.
    - name: kubelet.service
      enabled: true
      contents: |
        [Unit]
        Description=The kubelet
        Wants=containerd.service network-online.target
        Requires=pilotlight-assets.target
        After=containerd.service network-online.target pilotlight-assets.target
        StartLimitIntervalSec=0

        [Service]
        EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
        EnvironmentFile=-/etc/default/kubelet
        ExecStart=/opt/bin/kubelet --config=/var/lib/kubelet/config.yaml \
          --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
          $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
        Restart=always
        RestartSec=5

        [Install]
        WantedBy=multi-user.target
