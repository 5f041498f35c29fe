variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /opt/installer
      mode: 0500
      contents:
        inline: |
          #!/bin/bash
          set -euo pipefail
          url=$(grep -o 'installer\.config_url=[^ ]*' /proc/cmdline)
          # With --fail, an error stops us here, before the disk is touched.
          curl --fail --silent --show-error --retry 10 --retry-connrefused --output /run/ignition.json "${url#*=}"
          flatcar-install -d "{{.install_disk}}" -C "{{.channel}}" -V "{{default "current" .version}}" \
            {{with index . "mirror"}}-b "{{.}}" {{end}}-i /run/ignition.json
          udevadm settle
          systemctl reboot
systemd:
  units:
    - name: installer.service
      enabled: true
      contents: |
        [Unit]
        Description=Install Flatcar to disk
        Wants=network-online.target
        After=network-online.target

        [Service]
        # Without HOME, flatcar-install cannot wipe an image that fails its signature.
        Environment=HOME=/root
        ExecStart=/opt/installer

        [Install]
        WantedBy=multi-user.target
