#!/bin/bash
# Runs before an installer, and succeeds only if the server allows it to start. The server may
# have lost its records, so it is told what is on the disks. Without permission, the machine
# reboots, and the server then sends it to its disk.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source-path=SCRIPTDIR source=disks.sh
source "$bin/disks.sh"

declare -A answer=()

# The disks are read again at each try, as a controller may be slow to show them.
ask() {
  local found disks
  udevadm settle --timeout 60
  survey /sys /dev
  {
    field query "${config[query]}"
    field profile "${config[profile]}"
    field disks "$disks"
    field found "$found"
  } >"$run/survey"
  call guard "$run/answer" --data-binary "@$run/survey"
  [[ $status == 200 ]]
}

until ask; do
  why='the server cannot be reached'
  [[ ${status-000} == 000 ]] || why=$(<"$run/answer")
  say_once "Pilotlight: the installer is held: $why"
  if ((SECONDS >= ${PILOTLIGHT_GUARD_WAIT:-300})); then
    say "Pilotlight: nothing was installed; rebooting"
    systemctl reboot
    sleep infinity # a failure would start the installer's own handling of one
  fi
  sleep 5
done
read_fields answer "$run/answer"
printf '%s\n' "${answer[attempt]}" >"$run/attempt"
