install:
  os: fedora-coreos # it writes the image that is in its rootfs
  # The machine's only disk is erased. If it has several, say which:
  # disk: {min_size: 200GB, rotational: false, pick: smallest}
ignition_id: fedora-coreos.yaml # the installed system's config
boot:
  kernel: ${images.kernel}
  initrd: ["${images.initrd}"]
  args: ["coreos.live.rootfs_url=${images.rootfs}", console=tty0, console=ttyS0, quiet]
# pilotlight assets pull fedora-coreos stable --pin FILE replaces these placeholders.
images:
  kernel:
    url: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/VERSION/x86_64/kernel
    sha256: "0000000000000000000000000000000000000000000000000000000000000004"
  initrd:
    url: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/VERSION/x86_64/initramfs.img
    sha256: "0000000000000000000000000000000000000000000000000000000000000005"
  rootfs:
    url: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/VERSION/x86_64/rootfs.img
    sha256: "0000000000000000000000000000000000000000000000000000000000000006"
