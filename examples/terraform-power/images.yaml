# pilotlight assets pull flatcar stable --pin images.yaml replaces these placeholders.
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
