#!/bin/bash
# Takes the node through its turn in a rollout, from whichever phase is on its disk. Once it has fetched its
# files it needs no server, and however often it is killed, it ends with all the new files or all the old.
#
#   fetch -> place -> notify -> probe -> commit -> done
#     |        `---------+--------'
#   untouched         restore -> renotify -> reprobe -> undone or unready
#
# A turn that is for a reprovision has one phase, drain. If this script fails, the agent runs it again.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source-path=SCRIPTDIR source=measure.sh
source "$bin/measure.sh"
# shellcheck source-path=SCRIPTDIR source=place.sh
source "$bin/place.sh"
# shellcheck source-path=SCRIPTDIR source=update.sh
source "$bin/update.sh"

declare -A request=()
read_fields request "$roll/request"
staged=$roll/staged
servers=("${1-${servers[0]}}")
phase='' tries=''

go() {
  durably "$roll/phase" "$1 ${2-0}" || fail "cannot write to $state; free some space there"
  phase=$1 tries=${2-0}
}

# give_up PHASE WHY keeps the first failure, with the end of the log.
give_up() {
  say "== $2"
  go "$1"
  [[ $1 != restore ]] || drop_new_contents
  [[ -e $roll/failure ]] || durably "$roll/failure" "${2//$'\n'/; }"$'\n'"$(log_end <"$run/step.log")"
}

# The room that they take may be needed for the old ones.
drop_new_contents() {
  local entry needed=
  for entry in "${entries[@]}"; do
    split "$entry"
    [[ $kind != on_change ]] || needed+=$digest
  done
  for entry in "$staged"/*; do
    [[ $needed${request[update]} == *"${entry##*/}"* ]] || rm -f "$entry"
  done
}

# attempt NEXT OTHERWISE WORK... goes on to one phase or the other. Work that has been cut short
# three times may itself be what takes the machine down, and is not begun again.
attempt() {
  local why
  if ((tries >= 3)); then
    give_up "$2" "it was interrupted three times in the $phase phase of its turn"
    return
  fi
  go "$phase" $((tries + 1))
  if why=$("${@:3}"); then
    go "$1"
  elif is_shutting_down; then
    exit 1
  else
    give_up "$2" "${why:-the $phase phase of its turn was cut short}"
  fi
}

is_shutting_down() { [[ $(systemctl is-system-running) == stopping ]]; }

fetch_all() {
  local entry
  mkdir -p "$staged"
  fetch_once "${request[update]}" "the list of what changes"
  fetch_once "${request[revision]}" "the list of its files"
  [[ -z ${request[agent]-} ]] || fetch_once "${request[agent]}" "its new agent"
  mapfile -t entries <"$staged/${request[update]}"
  for entry in "${entries[@]}"; do
    split "$entry"
    [[ $digest == - ]] || fetch_once "$digest" "$path"
  done
  keep_old
}

# fetch_once fails the turn if the server refuses. After any other failure, the agent has it tried again.
fetch_once() {
  [[ -e $staged/$1 && $(digest_like "$1" <"$staged/$1") == "$1" ]] || fetch "$@" && return
  [[ $http_status != @(401|404) ]] || fail "Pilotlight no longer gives it $2"
  echo "cannot fetch $2; check the network, and that $state has room"
  exit "$fetch_failed"
}

# await_probes needs three passes in a row, as a service may fail just after it has started.
await_probes() {
  local probe passes=0 code=0 deadline=$((SECONDS + ${request[probe_seconds]-0}))
  [[ -n ${request[probes]-} ]] || passes=3
  doing "waiting for its probe to pass"
  while ((passes < 3)); do
    passes=$((passes + 1))
    for probe in ${request[probes]}; do
      base64 -d <<<"$probe" >"$run/probe"
      (user_script 5 30 "$run/probe") 2>"$run/probe.log" || { code=$? passes=0 && break; }
    done
    if ((passes == 0 && SECONDS >= deadline)); then
      cat "$run/probe.log" >&2
      fail "its probe still failed after ${request[probe_seconds]-0} seconds, with status $code"
    fi
    sleep 1
  done
  ! is_shutting_down # as after an on_change that reboots, and then only a later pass counts
}

# replace_agent changes all the scripts at once, by the link that common.sh follows.
replace_agent() {
  local unit old new=$home/agent-${request[agent]:0:16}
  if [[ ! $home/agent -ef $new ]]; then
    { rm -rf "$new" && mkdir "$new" &&
      tar --extract --touch --no-same-owner --file "$staged/${request[agent]}" --directory "$new" &&
      durably "$new/version" "${request[agent]}" && sync --file-system "$new" &&
      ln -sfT "${new##*/}" "$home/agent.new" && mv -fT "$home/agent.new" "$home/agent" && sync "$home"; } || return
  fi
  for unit in "$new"/pilotlight-*; do
    (umask 022 && durably "$units/${unit##*/}" "$(<"$unit")") || return
  done
  systemctl daemon-reload
  for old in "$home"/agent-*; do
    [[ $old == "$new" ]] || rm -rf "$old"
  done
}

drain() {
  [[ -n ${request[drain]-} ]] || return 0
  doing "running its drain"
  base64 -d <<<"${request[drain]}" >"$run/drain"
  (user_script 10 900 "$run/drain")
  local code=$?
  ((code != 124)) || fail "its drain did not end in 15 minutes"
  ((code == 0)) || fail "its drain failed with status $code"
}

step_fetch() {
  local why
  why=$(fetch_all)
  case $? in
    0) go place ;;
    "$fetch_failed") echo "$why" && exit "$fetch_failed" ;;
    *) give_up untouched "${why:-its fetch was cut short}" ;;
  esac
}

renotify() {
  local code=0
  run_old_scripts || code=1
  : >"$run/placed"
  run_on_change && return "$code"
}

read -r phase tries <"$roll/phase"
while true; do
  [[ ! -e $staged/${request[update]-none} ]] || mapfile -t entries <"$staged/${request[update]}"
  # After a reboot, the services that need the files start only once those are all old or all new.
  [[ $phase == @(place|restore|renotify) ]] || : >"$run/placed"
  case $phase in
    drain) attempt 'done' untouched drain ;;
    fetch) step_fetch ;;
    place) attempt notify restore place_new ;;
    notify) attempt probe restore run_on_change ;;
    probe) attempt commit restore await_probes ;;
    commit)
      commit
      [[ -z ${request[agent]-} ]] || replace_agent ||
        fail "cannot write its new agent; free some space in $home and /etc"
      go 'done'
      ;;
    restore) put_back && go renotify ;;
    renotify) attempt reprobe reprobe renotify ;;
    reprobe) attempt undone unready await_probes ;;
    *) exit 0 ;;
  esac
done
