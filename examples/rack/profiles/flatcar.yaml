install: {os: flatcar, image: disk} # each group says which disk is erased
ignition_id: node.yaml
bundles: [token]
metadata:
  ssh_keys: [ssh-ed25519 REPLACE-WITH-YOUR-PUBLIC-KEY]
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
