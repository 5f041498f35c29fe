boot:
  kernel: /assets/vmlinuz
  initrd: [/assets/initrd.img]
  args:
    - ignition.config.url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}
    - ignition.firstboot
    - ignition.platform.id=metal
    - console=ttyS0
    - quiet
ignition_id: controller.yaml
bundles: [trust, control-plane]
