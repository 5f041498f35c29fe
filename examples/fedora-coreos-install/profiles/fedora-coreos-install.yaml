boot:
  kernel: /assets/fedora-coreos/kernel
  initrd: [--name main /assets/fedora-coreos/initramfs.img]
  args:
    - coreos.live.rootfs_url=${pilotlight_url}/assets/fedora-coreos/rootfs.img
    - coreos.inst.install_dev=/dev/sda # this disk is erased
    # With pilotlight=defer, the disk gets only a pointer, and the config is fetched at the first boot.
    - coreos.inst.ignition_url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}&pilotlight=defer
    - console=tty0
    - console=ttyS0
    - quiet
# This is the installed system's config. Pilotlight generates one for the installer, which reports the install's result.
ignition_id: fedora-coreos.yaml
# Once this unit has succeeded, the machine is sent to its disk until it is reprovisioned.
installer: coreos-installer.service
