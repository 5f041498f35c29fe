#!/bin/bash
# What a distribution adds to Ignition's dracut module: the root, the config on its disk, kernel
# arguments and an emergency path.
# shellcheck disable=SC2154 # dracut sets its variables

check() { return 255; }
depends() { echo ignition; }

install() {
  local unit
  inst_multiple bash cpio curl grep sync touch
  inst_script "$moddir/lab-initramfs" /usr/sbin/lab-initramfs
  rm "$initdir/usr/sbin/ignition-kargs-helper"
  ln -s lab-initramfs "$initdir/usr/sbin/ignition-kargs-helper"
  ln -s ../sbin/lab-initramfs "$initdir/usr/bin/is-live-image"
  mkdir -p "$initdir$systemdutildir/system-generators"
  ln -s /usr/sbin/lab-initramfs "$initdir$systemdutildir/system-generators/lab-generator"
  # These find a root, which is lab-root.service's job, and each costs seconds under emulation.
  $SYSTEMCTL -q --root="$initdir" mask dracut-{cmdline,pre-udev,initqueue,pre-mount,mount,pre-pivot}.service \
    systemd-{sysctl,vconsole-setup}.service
  inst_hook emergency 99 "$moddir/emergency.sh"
  for unit in setup root quench; do inst_simple "$moddir/lab-$unit.service" "$systemdsystemunitdir/lab-$unit.service"; done
  $SYSTEMCTL -q --root="$initdir" add-requires initrd-root-fs.target lab-root.service
  $SYSTEMCTL -q --root="$initdir" add-requires ignition-complete.target lab-setup.service lab-quench.service
  inst_simple "$moddir/ignition.conf" "$systemdsystemunitdir/ignition-.service.d/lab.conf"
  printf '%s\n' PLATFORM_ID=metal IGNITION_SYSTEM_CONFIG_DIR=/run/lab/config >"$initdir/etc/lab.env"
  printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n' \
    >"$initdir/usr/lib/systemd/network/zz-lab.network"
}

installkernel() {
  instmods squashfs overlay loop ext4 vfat nls_{cp437,ascii,utf8} efivarfs sd_mod virtio_{pci,net,scsi,console} virtio-rng
  instmods ahci nvme xhci_pci usb_storage # those that the kernel has
}
