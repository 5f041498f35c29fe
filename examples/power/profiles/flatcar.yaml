install:
  os: flatcar
  image: disk
  # The machine's only disk is erased. If it has several, say which:
  # disk: {min_size: 200GB, rotational: false, pick: smallest}
ignition_id: flatcar.yaml # the installed system's config
boot:
  kernel: ${images.kernel}
  initrd: ["${images.initrd}"]
  args: [console=tty0, console=ttyS0, quiet]
# pilotlight assets pull flatcar stable --pin FILE replaces these placeholders.
images:
  kernel:
    url: https://stable.release.flatcar-linux.net/amd64-usr/VERSION/flatcar_production_pxe.vmlinuz
    sha256: "0000000000000000000000000000000000000000000000000000000000000001"
  initrd:
    url: https://stable.release.flatcar-linux.net/amd64-usr/VERSION/flatcar_production_pxe_image.cpio.gz
    sha256: "0000000000000000000000000000000000000000000000000000000000000002"
  disk:
    url: https://stable.release.flatcar-linux.net/amd64-usr/VERSION/flatcar_production_image.bin.bz2
    sha256: "0000000000000000000000000000000000000000000000000000000000000003"
