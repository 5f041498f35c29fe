# Butane, after Go's templates have run. The services are stand-ins that check
# what the real ones would need.
variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /etc/hostname
      overwrite: true
      contents:
        inline: {{.hostname}}
systemd:
  units:
    - name: kubelet.path
      enabled: true
      contents: |
        [Path]
        PathExists=/etc/kubernetes/kubeconfig

        [Install]
        WantedBy=multi-user.target
    - name: kubelet.service
      contents: |
        [Unit]
        Description=Stand-in for the kubelet

        [Service]
        {{- if .controller}}
        ExecStartPre=/usr/bin/test -s /etc/kubernetes/manifests/kube-apiserver.yaml
        {{- end}}
        ExecStart=/usr/bin/sleep infinity
{{- if .controller}}
    - name: etcd-member.service
      enabled: true
      contents: |
        [Unit]
        Description=Stand-in for etcd
        Requires=pilotlight-assets.target
        After=pilotlight-assets.target

        [Service]
        ExecStartPre=/usr/bin/env chroot --userspec={{.etcd_user}}:{{.etcd_user}} / test -r /etc/ssl/etcd/etcd/peer.key -a -w /var/lib/etcd
        ExecStart=/usr/bin/sleep infinity

        [Install]
        WantedBy=multi-user.target
    - name: bootstrap.service
      contents: |
        [Unit]
        Description=Stand-in for kubectl apply

        [Service]
        Type=oneshot
        ExecStart=/usr/bin/bash -c 'cat /opt/bootstrap/assets/manifests/*/*.yaml >/dev/null && date >>/opt/bootstrap/runs'
{{- end}}
