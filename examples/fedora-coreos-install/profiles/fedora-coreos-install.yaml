boot:
  kernel: /assets/fedora-coreos/kernel
  initrd: [--name main /assets/fedora-coreos/initramfs.img]
  args:
    - coreos.live.rootfs_url=${pilotlight_url}/assets/fedora-coreos/rootfs.img
    - coreos.inst.install_dev=/dev/sda # all that is on it is lost
    - coreos.inst.ignition_url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}
    - console=tty0
    - console=ttyS0
    - quiet
# The installed system's config. Pilotlight gives the live system one of its own, to hear how the install ends.
ignition_id: fedora-coreos.yaml
# Once this unit has succeeded, the machine is sent to its disk until it is reprovisioned.
installer: coreos-installer.service
