variant: flatcar
version: 1.0.0
passwd:
  users:
    - name: core
      ssh_authorized_keys: {{toJson .ssh_keys}}
storage:
  files:
    - path: /etc/hostname
      overwrite: true
      contents:
        inline: {{quote .hostname}}
    - path: /etc/cluster/role
      contents:
        inline: {{quote .role}}
    - path: /etc/cluster/rack-unit
      contents:
        inline: {{quote .rack_unit}}
