#!/bin/bash
# Installs Flatcar, or prepares Fedora CoreOS's own installer, once the guard has a disk from the server.
# All that can fail comes before the write.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source-path=SCRIPTDIR source=hardware.sh
source "$bin/hardware.sh"

root=${PILOTLIGHT_ROOT-} # where a test has its /proc, /sys, /dev, /etc and /var
work=$root/var/tmp/pilotlight-install
declare -A permit=()

# download URL FILE outlasts a server that restarts, or that holds the machine, for half an hour.
download() {
  local deadline=$((SECONDS + ${PILOTLIGHT_GUARD_WAIT:-1800}))
  until curl --disable --silent --show-error --fail --globoff --noproxy '*' --connect-timeout 5 \
    --speed-limit 1 --speed-time 60 --output "$2" "$1"; do
    (($? != 23)) || fail "there is no room for ${2##*/}, which is kept in memory; give the machine more"
    ((SECONDS < deadline)) || fail "cannot fetch ${2##*/} from the server, so nothing was written"
    sleep 5
  done
}

# chosen_disk sets $device, if every disk is as it was when the server chose and the path leads to the same one.
chosen_disk() {
  local line surveyed=''
  read_fields permit "$run/permit"
  while IFS= read -r line; do
    [[ $line != hardware$'\t'disk\ * ]] || surveyed+=$line$'\n'
  done <"$run/survey"
  udevadm settle --timeout 60
  device=$root/dev/${permit[disk_name]-}
  [[ -n ${permit[disk]-} && $root${permit[disk]} -ef $device &&
    $(print_disks "$root/sys" "$root/dev")$'\n' == "$surveyed" ]]
}

# pass_on_network gives Flatcar's first boot this one's static address, with which it fetches its config.
# Fedora CoreOS's installer does the same by itself.
pass_on_network() {
  local words word args='' partitions oem status
  read -ra words <"$root/proc/cmdline"
  for word in "${words[@]}"; do
    [[ ! $word =~ ^(ip|BOOTIF|ifname|nameserver|vlan|bond)=[A-Za-z0-9:.,=_/-]+$ ]] || args+=" $word"
  done
  mapfile -t partitions < <(lsblk --noheadings --raw --paths --output NAME "$device")
  oem=$(blkid --match-token LABEL=OEM --output device "$device" "${partitions[@]}") &&
    mkdir -p "$work/oem" && mount "$oem" "$work/oem" || return
  # shellcheck disable=SC2016 # the variables are GRUB's
  printf '\nif [ -f "($root)/flatcar/first_boot" ]; then set linux_append="$linux_append%s"; fi\n' "$args" \
    >>"$work/oem/grub.cfg"
  status=$?
  umount "$work/oem" && return "$status"
}

mkdir -p "$work" || exit
image=''
if [[ -n ${config[image]-} ]]; then
  image=$work/${config[image]##*/}
  download "${config[image]}" "$image"
  [[ $(digest_like "${config[digest]}" <"$image") == "${config[digest]}" ]] ||
    fail "${image##*/} has arrived with the wrong digest, so nothing was written; check the network and the memory"
fi
download "${config[config_url]}" "$work/config.ign"

for try in 1 2 3 4; do
  ! chosen_disk || break
  ((try < 4)) || fail "its disks keep changing, so nothing was written; check their cables"
  say "Pilotlight: its disks have changed since one was chosen, so the server is asked again"
  bash "$bin/guard.sh" || exit
done

# Both installers find partitions by the beginning of the disk's name, which a link's may share with another.
say "Pilotlight: installing to ${permit[disk]}, which is $device"
case ${config[install]} in
  flatcar)
    flatcar-install -d "$device" -f "$image" -i "$work/config.ign" && udevadm settle || exit
    [[ -z ${config[static]-} ]] || pass_on_network ||
      fail "its static address cannot be written to the OEM partition, so the system could not fetch its config"
    ;;
  fedora-coreos)
    {
      printf '%s: %s\n' dest-device "$device" ignition-file "$work/config.ign"
      # The image has no signature here. Its digest has been checked.
      if [[ -n $image ]]; then printf '%s: %s\n' image-file "$image" insecure true; else echo 'offline: true'; fi
    } >"$root/etc/coreos/installer.d/pilotlight.yaml"
    ;;
  *) fail "there is no installer for ${config[install]}" ;;
esac
