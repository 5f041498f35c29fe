#!/bin/bash
# step.sh NAME runs one of the agent's long steps, in pilotlight-step@NAME.service. A step that
# fails prints why. A success is on disk when it ends; a lost failure only means another try.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source=/dev/null
source "$run/step.environment"

declare -A request=()
read_fields request "$run/step" # the answer that asked for it, and the replica that gave it
servers=("${request[server]}")

# fetch DIGEST WHAT stages a blob, and resumes a download that broke off.
fetch() {
  local part=$staged/$1.part
  doing "fetching $2"
  : >>"$part"
  call "blobs/$1" "$part" --header "@$state/credential" --fail --continue-at -
  [[ $(digest_like "$1" <"$part") == "$1" ]] && mv -fT "$part" "$staged/$1" && return
  # Only a broken connection leaves a part worth keeping.
  [[ $curl_code == @(7|18|28|56|92) ]] || rm -f "$part"
  echo "cannot fetch $2; check the network, and that $staged has room"
  exit "$fetch_failed"
}

# With no revision, as at boot, only a layout that is unfinished and needs no server is run.
layout_step() {
  local digest path wanted=${request[revision]-}
  if [[ -z $wanted ]]; then
    bash "$bin/layout.sh" check && : >"$run/placed" && return
    [[ ! -e $state/laid && -z $(bash "$bin/layout.sh" needs) ]] || return 0
  else
    if [[ $(digest_like "$wanted" <"$home/manifest") != "$wanted" ]]; then
      fetch "$wanted" "the list of its files"
      sync "$staged/$wanted" && mv -fT "$staged/$wanted" "$home/manifest" && sync "$home"
    fi
    while IFS=$'\t' read -r -u 3 digest path; do
      [[ -e $staged/$digest ]] || fetch "$digest" "$path"
    done 3< <(bash "$bin/layout.sh" needs)
  fi
  bash "$bin/layout.sh" && : >"$run/placed"
}

probe_step() {
  doing "running the ready probe"
  base64 -d <<<"${request[probe]}" >"$run/probe"
  (user_script 5 30 "$run/probe") ||
    fail "the ready probe fails with status $?; it will be repeated until it passes"
  durably "$state/probed" yes || fail "cannot write to $state; free some space there"
}

stop_step() {
  doing "stopping ${request[unit]}, which is left from an earlier run"
  systemctl stop "${request[unit]}" || fail "cannot stop ${request[unit]}; stop it, so that it can run again"
}

("$1_step") >"$run/step.failure" 2>"$run/step.log"
echo $? >"$run/step.status"
