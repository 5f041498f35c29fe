name: pilotlight
version: ${VERSION}
arch: ${ARCH}
maintainer: ${MAINTAINER}
section: admin
license: Apache-2.0
homepage: https://github.com/pilotlight-boot/pilotlight
description: |
  Network boot server for Flatcar and Fedora CoreOS
  It serves each machine its Ignition config with its bootstrap assets inside, and
  starts a cluster's bootstrap once those are confirmed on disk.
contents:
  - {src: files/pilotlight, dst: /usr/bin/pilotlight}
  - {src: plugins/, dst: /usr/share/terraform/plugins, type: tree}
  - {src: files/pilotlight.service, dst: /usr/lib/systemd/system/pilotlight.service}
  - {src: files/pilotlight.sysusers, dst: /usr/lib/sysusers.d/pilotlight.conf}
  - {src: files/pilotlight.env, dst: /etc/default/pilotlight, type: config|noreplace, file_info: {mode: 0600}}
  - {dst: /var/lib/pilotlight-assets, type: dir}
  - {src: files/LICENSE, dst: /usr/share/doc/pilotlight/copyright}
  - {src: files/README.md, dst: /usr/share/doc/pilotlight/README.md}
  - {src: files/CHANGELOG.md, dst: /usr/share/doc/pilotlight/CHANGELOG.md}
  - {src: files/docs/, dst: /usr/share/doc/pilotlight/docs, type: tree}
  - {src: files/examples/, dst: /usr/share/doc/pilotlight/examples, type: tree}
scripts:
  preinstall: packaging/before-install
  postinstall: packaging/after-install
  preremove: packaging/before-removal
overrides:
  deb:
    depends: [ipxe, systemd]
  rpm:
    depends: [ipxe-bootimgs-x86, systemd]
    recommends: [ipxe-bootimgs-aarch64]
