boot:
  kernel: /assets/vmlinuz
  initrd: [/assets/initrd.img]
  args:
    - ignition.config.url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}
    - flatcar.first_boot=1
    - console=ttyS0
    - quiet
ignition_id: worker.yaml
bundles: [trust, join]
