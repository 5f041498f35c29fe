variant: flatcar
version: 1.0.0
passwd:
  users:
    # A bundle's files can belong to any user that is made here.
    - name: etcd
      system: true
      no_create_home: true
storage:
  files:
    - path: /etc/hostname
      overwrite: true
      contents:
        inline: {{.hostname}}
systemd:
  units:
    - name: control-plane.service
      enabled: true
      contents: |
        [Unit]
        Description=Stand-in for etcd and the API server
        Requires=pilotlight-assets.target
        After=pilotlight-assets.target

        [Service]
        User=etcd
        ExecStartPre=/usr/bin/test -r /etc/cluster/peer.pem
        ExecStart=/usr/bin/sleep infinity

        [Install]
        WantedBy=multi-user.target
    # Pilotlight starts this when the gate opens. At any other time it refuses to start.
    - name: bootstrap.service
      contents: |
        [Unit]
        Description=Bootstrap the cluster
        Wants=control-plane.service
        After=control-plane.service

        [Service]
        Type=oneshot
        ExecStart=/opt/cluster/bootstrap
