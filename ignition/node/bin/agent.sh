#!/bin/bash
# The agent enrols the node, lays out its files, and then loops: it reports its whole state, and
# does what the server answers. It decides nothing itself, and may be killed at any point.
set -u
shopt -s globstar
# Ignition writes the secret files deep in this folder, so that it fetches them last.
last=${BASH_SOURCE[0]%/bin/*}/last
if [[ -d $last ]]; then
  for file in "$last"/**/[a-z]*; do [[ ! -e $file ]] || mv -f "$file" "${last%/*}" || exit; done
  sync "${last%/*}" && rm -rf "$last" "${last%/lib/*}/.pilotlight-ignition"
fi
shopt -u globstar
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source-path=SCRIPTDIR source=measure.sh
source "$bin/measure.sh"
# shellcheck source-path=SCRIPTDIR source=bootstrap.sh
source "$bin/bootstrap.sh"
# shellcheck source-path=SCRIPTDIR source=firmware.sh
source "$bin/firmware.sh"
# shellcheck source-path=SCRIPTDIR source=log.sh
source "$bin/log.sh"
# shellcheck source-path=SCRIPTDIR source=turn.sh
source "$bin/turn.sh"
# shellcheck source-path=SCRIPTDIR source=idle.sh
source "$bin/idle.sh"
# shellcheck source-path=SCRIPTDIR source=hardware.sh
source "$bin/hardware.sh"
# shellcheck source-path=SCRIPTDIR source=tpm.sh
source "$bin/tpm.sh"

# The server asks only for these actions. Keep them in step with the cases in report_and_act.
capabilities='again wait repair run watch stop probe join collect roll'

declare -A answer=()
running='' probed='' measurer=''
failed_step='' failure='' failure_log=''
tries=0 tried='' not_before=0 reported=0
hardware_due=0 hardware_sent=''

# set_failure STEP MESSAGE LOG
set_failure() {
  failed_step=$1 failure=$2 failure_log=$3
  say_once "$2"
  [[ $1 == probe ]] || add_to_log "== $2"
  back_off
}

# clear_failure [STEP] forgets any failure, or only that step's.
clear_failure() { [[ $failed_step != "${1-$failed_step}" ]] || failed_step='' failure='' failure_log=''; }

back_off() {
  local limit=30
  [[ $failed_step != probe ]] || limit=3
  tries=$((tries + 1))
  not_before=$((SECONDS + (tries * 2 < limit ? tries * 2 : limit)))
}

# Ignition leaves the file "fresh". Any state beside it is from an earlier
# installation that shared this /var, and must not count in this one.
prepare() {
  if [[ -e $home/fresh ]]; then
    rm -rf "$state" "$home"/agent* && mkdir "$state" && sync "$home" && rm "$home/fresh" && sync "$home" || exit
  fi
  mkdir -p "$state" "$staged" || exit
  unpack
  [[ -s $state/credential ]] && return
  local mac=${config[mac]-} nic
  for nic in /sys/class/net/*/device /sys/class/net/[!l]*/address; do
    [[ -n $mac ]] || recall mac "${nic%/*}/address"
  done
  durably "$state/credential" "Authorization: Bearer $mac/$(head -c 33 /dev/urandom | base64)" || exit
}

# The sealed config has the small files as one archive. What fails to unpack is fetched later.
unpack() {
  [[ -e $home/staged.tar ]] || return 0
  [[ ! -s $home/staged.tar ]] ||
    tar --extract --touch --no-same-owner --file "$home/staged.tar" --directory "$staged" || rm -f "$staged"/*
  sync --file-system "$staged" && rm "$home/staged.tar"
}

enrol() {
  [[ ! -e $state/enrolled ]] || return 0
  if [[ -n ${config[attempt]-} ]]; then # in place of a ticket
    prove "$run/answer"
  else
    { field ticket "${config[ticket]-}" && field query "${config[query]-}"; } >"$run/request"
    call enrol "$run/answer" --header "@$state/credential" --data-binary "@$run/request"
  fi
  [[ $status == 204 ]] && durably "$state/enrolled" yes
}

# pass_on NAME... prints those fields of the answer, and the replica that gave it.
pass_on() {
  local name
  field server "${servers[0]}"
  for name; do field "$name" "${answer[$name]-}"; done
}

# start_step NAME runs a long step in a unit, so that reports go on. The file $run/step exists
# until check_step has the outcome, so a restarted agent waits for the step and starts no other.
start_step() {
  rm -f "$run"/step.*
  doing "starting its $1 step"
  [[ $1 == probe ]] || add_to_log "== the $1 step begins"
  {
    field name "$1"
    pass_on revision probe unit wanted
  } >"$run/step.new" && mv "$run/step.new" "$run/step"
  export -p >"$run/step.environment" # which the user may have set in a drop-in for the agent
  systemctl restart --no-block "pilotlight-step@$1.service" 2>>"$run/step.log"
}

# check_step SECONDS waits that long for the step to end, and fails if it is still running.
check_step() {
  [[ -e $run/step ]] || return 0
  local code why deadline=$((SECONDS + $1))
  local -A step is
  read_fields step "$run/step"
  while [[ ! -s $run/step.status ]] && ((SECONDS < deadline)); do sleep 0.2; done
  if [[ ! -s $run/step.status ]] && ! has_ended "pilotlight-step@${step[name]}.service"; then
    [[ ${step[name]} == probe ]] || log_step
    return 1
  fi
  recall code "$run/step.status"
  recall why "$run/step.failure"
  if [[ ${step[name]} != probe ]]; then
    cat "$run/step.log" >&2
    [[ ! -s $run/step.log || -z $(tail -c 1 "$run/step.log") ]] || echo >>"$run/step.log"
    log_step
    [[ $code != 0 ]] || add_to_log "== the ${step[name]} step has succeeded"
  fi
  [[ $code != "$fetch_failed" ]] || next_server
  if [[ $code == 0 ]]; then
    clear_failure "${step[name]}"
    [[ -z ${step[revision]} ]] || back_off # in case something undoes each repair
  else
    set_failure "${step[name]}" "${why:-the ${step[name]} step was cut short}" "$(log_end <"$run/step.log")"
  fi
  rm -f "$run/step"
}

# check_files SECONDS waits that long for $run/measured, and fails if it is not complete. Measuring
# changes nothing and is frequent, so it runs in a child process and not in a unit.
check_files() {
  [[ -n $measurer ]] || exec {measurer}< <(print_measurements >"$run/measured" && echo)
  read -r -t "$1" -u "$measurer"
  local code=$?
  ((code > 128)) && return 1 # timed out
  exec {measurer}<&-
  measurer=''
  ((code == 0)) || sleep "$1" # it was killed
  return "$code"
}

# run_bootstrap starts the bootstrap or its join.
run_bootstrap() {
  local succeeded
  recall succeeded "$state/succeeded"
  [[ $succeeded != "${answer[grant]}" ]] || return 0
  if systemctl --quiet is-active "${answer[unit]}"; then # since before a reset
    start_step stop
    return
  fi
  if [[ ${answer[action]} == join ]]; then
    pass_on command outputs limit >"$run/join"
    printf 'exec bash %q\n' "$bin/join.sh" >"$run/command"
    add_to_log "== the join begins"
  else
    base64 -d <<<"${answer[command]-}" >"$run/command"
    add_to_log "== the bootstrap begins"
  fi
  say "starting ${answer[unit]}"
  start_run "${answer[grant]}" "${answer[unit]}"
}

# Runs and steps are checked before their results are read, so one that has ended is never
# reported without its result.
write_report() {
  local laid succeeded passed busy='' measured='' patience=5
  # A report without measurements ends a confirmation, so a node that may have one waits longer,
  # but not so long that it is silent for a minute.
  if [[ -e $state/laid && ${answer[stage]-confirmed} == confirmed ]]; then
    patience=$((reported + 50 - SECONDS))
    patience=$((patience > 40 ? 40 : patience < 5 ? 5 : patience))
  fi
  check_run
  if ! check_step "$patience"; then
    recall busy "$run/doing"
    busy=${busy:-busy}
  elif [[ -n $measurer || -z $running && ! -e $state/finished ]] && ! turn_is_open; then
    check_files "$patience" && measured=yes || busy='measuring its files'
  fi
  recall laid "$state/laid"
  recall succeeded "$state/succeeded"
  recall passed "$state/finished"
  recall probed "$state/probed"
  {
    field can "$capabilities"
    field turn "$turn"
    field laid "$laid"
    field succeeded "$succeeded"
    field passed "$passed"
    field running "$running"
    field busy "$busy"
    field probed "$probed"
    field failure "$failure"
    field log "$failure_log"
    print_log
    print_system
    hardware_sent=''
    ((SECONDS < hardware_due)) || { print_hardware /sys /dev /proc && hardware_sent=yes; }
    print_health
    print_turn
    field measured "$measured"
    [[ -z $measured ]] || cat "$run/measured"
  } >"$run/request"
}

follow_stage() {
  case ${answer[stage]-} in
    bootstrapped | ready)
      [[ -e $state/finished ]] || durably "$state/finished" "${answer[passed]-yes}"
      [[ $failed_step == probe && ${answer[stage]} != ready || $failed_step == @(outputs|rollout) ]] || clear_failure
      ;;
    enrolled | confirmed)
      [[ ! -e $state/finished ]] || rm -f "$state/finished"
      clear_failure probe
      if [[ -n ${answer[unit]-} ]] && ! guard "${answer[unit]}"; then
        set_failure run "cannot put ${answer[unit]} behind the gate; check that /etc has room" ''
        answer[action]=wait answer[pause]=5
      fi
      ;;
    *) return 0 ;;
  esac
  [[ -n ${answer[wanted]-} ]] || clear_failure outputs
  [[ -z ${answer[paths]-} ]] || printf '%s\n' "${answer[paths]}" >"$run/output.paths"
  [[ -z $probed ]] || rm -f "$state/probed" # the server has recorded it
  follow_check
  follow_proof
  end_turn
  [[ ${answer[stage]} != enrolled ]] && ! turn_is_open || return 0
  clear_failure layout
  : >"$run/placed"
  local copies=("$staged"/*)
  [[ ! -e ${copies[0]} || -e $run/step ]] || { rm -rf "$staged" && mkdir "$staged"; }
}

# Replicas come and go during a node's life, and it may next boot when its own is gone.
save_replicas() {
  [[ ${answer[replicas]-} != "$replicas" ]] || return 0
  know_replicas "${answer[replicas]-}"
  durably "$state/replicas" "${answer[replicas]-}" && replicas=${answer[replicas]-}
}

# due succeeds if the answer may be acted on: nothing else is running, and it is not what has just
# failed. After a back-off the server is asked again, so an old answer is never acted on.
due() {
  [[ ! -e $run/step && -z $measurer ]] || return
  local task="${answer[action]} ${answer[revision]-} ${answer[command]-} ${answer[probe]-}"
  [[ $task == "$tried" ]] || tries=0 not_before=0 tried=$task
  ((SECONDS >= not_before)) && return
  sleep $((not_before - SECONDS < 5 ? not_before - SECONDS : 5))
  return 1
}

turned_away() {
  local why
  local -A refusal
  recall why "$run/answer"
  say_once "$why"
  read_fields refusal "$run/answer"
  [[ ${refusal[next_boot]-} != network ]] || boot_network_next "${refusal[mac]-${config[mac]-}}"
  [[ -z ${refusal[reboot]-} ]] || reboot_once "${refusal[reboot]}"
}

# follow_version hands over to the agent that a rollout has brought, before that turn's outcome is reported.
follow_version() {
  local installed
  recall installed "$home/agent/version"
  [[ -n $installed && $installed != "$version" && ! -e $run/step ]] || return 0
  say "restarting as its new agent"
  exit
}

report_and_act() {
  if enrol; then
    write_report
    follow_version
    reported=$SECONDS
    call report "$run/answer" --header "@$state/credential" --data-binary "@$run/request"
  fi
  case $status in
    200) ;;
    000 | 204) sleep 2 && return ;;
    401) turned_away && sleep 60 && return ;;
    *) say_once "the server answered $status: $(<"$run/answer")" && sleep 5 && return ;;
  esac
  read_fields answer "$run/answer"
  turn=${answer[turn]}
  printf '%s\n' "$turn" 2>/dev/null >"$state/turn" # a lost one only costs a report
  ((last_id >= ${answer[logged]-0})) || last_id=${answer[logged]} # a power cut may have taken the log's end
  [[ -z $hardware_sent || -z ${answer[stage]-} ]] || hardware_due=$((SECONDS + 3600))
  save_replicas
  follow_stage
  case ${answer[action]} in
    again) ;;
    wait) # The server has already delayed its answer, unless it asks for a pause.
      [[ -n $failure && $tried == @(join|collect)* ]] || tried='' # members that fail by turns still back off
      rest
      ;;
    repair) due && start_step layout ;;
    run) due && run_bootstrap ;;
    join) due && run_bootstrap ;;
    collect) due && start_step outputs ;;
    watch) watch_run ;;
    stop) stop_run ;;
    probe) due && start_step probe ;;
    roll) [[ -e $run/step ]] || begin_turn ;;
    *) say_once "the server asks for \"${answer[action]}\", which this agent cannot do" && sleep 10 ;;
  esac
}

prepare
load_log
# The last turn shows a server whose records have gone back, even after a reboot.
recall turn "$state/turn"
[[ $turn == +([0-9]) ]] || turn=0
recall replicas "$state/replicas"
[[ -z $replicas ]] || know_replicas "$replicas"
enrol
if ! turn_is_open; then
  [[ ! -e $state/finished ]] || : >"$run/placed"
  # Under release: tpm the manifest is empty until the server gives it, and the files are not in place.
  [[ -e $run/placed || -e $run/step || ! -s $home/manifest ]] || start_step layout
fi
while true; do
  resume_turn
  report_and_act
done
