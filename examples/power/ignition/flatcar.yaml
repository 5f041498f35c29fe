variant: flatcar
version: 1.0.0
passwd:
  users:
    - name: core
      ssh_authorized_keys:
        {{- range .ssh_keys}}
        - "{{.}}"
        {{- end}}
storage:
  files:
    - path: /etc/hostname
      overwrite: true
      contents:
        inline: {{.hostname}}
