variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /etc/hostname
      overwrite: true
      contents:
        inline: {{.hostname}}
