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

must_fetch() {
  fetch "$@" && return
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
      must_fetch "$wanted" "the list of its files"
      sync "$staged/$wanted" && mv -fT "$staged/$wanted" "$home/manifest" && sync "$home"
    fi
    while IFS=$'\t' read -r -u 3 digest path; do
      [[ -e $staged/$digest ]] || must_fetch "$digest" "$path"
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

# print_output KIND SOURCE prints a file, or runs a command.
print_output() {
  if [[ $1 == path ]]; then
    [[ -f $2 ]] && cat -- "$2"
  else
    printf '%s\n' "$2" >"$run/output.script"
    umask 022 && cd / && unset LC_ALL TMPDIR && timeout --kill-after 5 120 bash -e -o pipefail "$run/output.script"
  fi </dev/null
}

# make_output NAME TICKET KIND SOURCE makes an output, and succeeds once the server has stored it.
make_output() {
  local draft=$run/drafts/$1 what="the output \"$1\"" code reading size
  doing "making $what"
  print_output "$3" "$4" | timeout 130 head -c $((max_output + 1)) >"$draft"
  code=${PIPESTATUS[0]} reading=${PIPESTATUS[1]} size=$(stat --format %s -- "$draft")
  ((reading == 0)) || fail "cannot read $what to its end; check that $run has room, and that nothing is left running"
  ((size <= max_output)) || fail "$what is over the limit of 1 MiB; make it smaller"
  [[ $code == 0 || $3 != path ]] || fail "cannot read $4 for $what; have the bootstrap write it, or correct the path"
  ((code != 124)) || fail "the command for $what did not end in 2 minutes, and will be run again"
  ((code == 0)) || fail "the command for $what failed with status $code, and will be run again"
  ((size > 0)) || fail "$what is empty; correct its $3"
  call "outputs/$1?ticket=$2" /dev/null --header "@$state/credential" --data-binary "@$draft"
  # After a refusal, the server's next answer says what it wants now.
  [[ $status == @(204|409) ]] || fail "cannot send $what to Pilotlight (status $status); it will be made again"
  [[ $status != 204 ]] || rm -f "$draft"
}

# One output that fails does not keep back the others.
outputs_step() {
  local order name ticket kind source code=0
  rm -rf "$run/drafts" && mkdir "$run/drafts" || exit
  for order in ${request[wanted]}; do
    IFS=: read -r name ticket kind source <<<"$order"
    (make_output "$name" "$ticket" "$kind" "$(base64 -d <<<"$source")") || code=1
  done
  return "$code"
}

rollout_step() { bash "$bin/rollout.sh" "${servers[0]}"; }

stop_step() {
  doing "stopping ${request[unit]}, which is left from an earlier run"
  systemctl stop "${request[unit]}" || fail "cannot stop ${request[unit]}; stop it, so that it can run again"
}

("$1_step") >"$run/step.failure" 2>"$run/step.log"
echo $? >"$run/step.status"
