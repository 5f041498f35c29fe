#!/bin/bash
# Runs before an installer, and succeeds only if the server allows it to start. The server may
# have lost its records, so it is told what is on the disks. Without permission, the machine
# reboots, and the server then sends it to its disk.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source-path=SCRIPTDIR source=disks.sh
source "$bin/disks.sh"
# shellcheck source-path=SCRIPTDIR source=hardware.sh
source "$bin/hardware.sh"

root=${PILOTLIGHT_ROOT-} # where a test has its /sys and /dev
declare -A answer=()

# The disks are read again at each try, as a controller may be slow to show them.
ask() {
  local found disks
  udevadm settle --timeout 60
  survey "$root/sys" "$root/dev"
  {
    field query "${config[query]}"
    field profile "${config[profile]}"
    field install "${config[install]-}"
    field disks "$disks"
    field found "$found"
    print_hardware "$root/sys" "$root/dev" /proc
  } >"$run/survey"
  call guard "$run/answer" --data-binary "@$run/survey"
  [[ $status == 200 ]]
}

until ask; do
  why='the server cannot be reached'
  [[ ${status-000} == 000 ]] || why=$(<"$run/answer")
  say_once "Pilotlight: the installer is held: ${why%$'\nreboot\tnow'}"
  if ((SECONDS >= ${PILOTLIGHT_GUARD_WAIT:-300})) || [[ $why == *$'\nreboot\tnow' ]]; then
    say "Pilotlight: nothing was installed; rebooting"
    systemctl reboot
    sleep infinity # a failure would start the installer's own handling of one
  fi
  sleep 5
done
cp "$run/answer" "$run/permit"
read_fields answer "$run/permit"
printf '%s\n' "${answer[attempt]}" >"$run/attempt"
