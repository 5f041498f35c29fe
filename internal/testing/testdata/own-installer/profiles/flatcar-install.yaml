boot:
  kernel: /assets/flatcar/flatcar_production_pxe.vmlinuz
  initrd: [/assets/flatcar/flatcar_production_pxe_image.cpio.gz]
  args:
    - ignition.config.url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}
    - flatcar.first_boot=1
    # With pilotlight=defer, the disk gets only a pointer, and the config is fetched at the first boot.
    - installer.config_url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}&os=installed&pilotlight=defer
    - console=tty0
    - console=ttyS0
    - quiet
ignition_id: flatcar-install.yaml
# Once this unit has succeeded, the machine is sent to its disk until it is reprovisioned.
installer: installer.service
