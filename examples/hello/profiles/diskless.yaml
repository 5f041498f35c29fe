# Flatcar, running from memory. To boot it, put its two PXE images in the folder
# that --assets-path names.
boot:
  kernel: /assets/flatcar_production_pxe.vmlinuz
  initrd: [/assets/flatcar_production_pxe_image.cpio.gz]
  args:
    - flatcar.first_boot=1
    - flatcar.autologin
    - ignition.config.url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}
ignition_id: diskless.yaml
bundles: [hello]
