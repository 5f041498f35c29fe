#!/bin/bash
# The node's side of Pilotlight. It enrols, lays out its files, and then goes
# round one loop: say everything that is so, and do what the server answers. It
# decides nothing itself, and may be killed at any point.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source-path=SCRIPTDIR source=measure.sh
source "$bin/measure.sh"
# shellcheck source-path=SCRIPTDIR source=bootstrap.sh
source "$bin/bootstrap.sh"

declare -A answer=()
turn=0 running='' probed='' last_said='' replicas=''
failed_step='' failure='' failure_log=''
tries=0 tried='' not_before=0

say_once() {
  [[ $* == "$last_said" ]] || say "$*"
  last_said=$*
}

# set_failure STEP SENTENCE LOG
set_failure() {
  failed_step=$1 failure=$2 failure_log=$3
  say_once "$2"
  back_off
}

clear_failure() { failed_step='' failure='' failure_log=''; }

back_off() {
  local limit=30
  [[ $failed_step != probe ]] || limit=3
  tries=$((tries + 1))
  not_before=$((SECONDS + (tries * 2 < limit ? tries * 2 : limit)))
}

# Ignition leaves the mark "fresh". Any state beside it is from an earlier
# installation that shared this /var, and must not count in this one.
prepare() {
  if [[ -e $home/fresh ]]; then
    rm -rf "$state" && mkdir "$state" && sync "$home" && rm "$home/fresh" && sync "$home" || exit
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

# The sealed config brings the small files as one archive. Whatever does not come out of it
# whole is fetched later.
unpack() {
  [[ -e $home/staged.tar ]] || return 0
  tar --extract --touch --no-same-owner --file "$home/staged.tar" --directory "$staged" || rm -f "$staged"/*
  sync --file-system "$staged" && rm "$home/staged.tar"
}

enrol() {
  [[ ! -e $state/enrolled ]] || return 0
  field ticket "${config[ticket]-}" >"$run/request"
  field query "${config[query]-}" >>"$run/request"
  call enrol "$run/answer" --header "@$state/credential" --data-binary "@$run/request"
  [[ $status == 204 ]] && durably "$state/enrolled" yes
}

lay_out() {
  local why
  if why=$(bash "$bin/layout.sh" 2>"$run/layout.log"); then
    [[ $failed_step != repair ]] || clear_failure
    : >"$run/placed"
  else
    set_failure repair "${why:-the layout was cut short}" "$(log_end <"$run/layout.log")"
  fi
  cat "$run/layout.log" >&2
}

# Needs no server, unless a file was too large to travel in the Ignition config.
lay_out_at_boot() {
  if [[ -e $state/finished ]] || bash "$bin/layout.sh" check; then
    : >"$run/placed"
  elif [[ ! -e $state/laid && -z $(bash "$bin/layout.sh" needs) ]]; then
    lay_out
  fi
}

# fetch DIGEST WHAT: stages a blob. A download that broke off goes on from there.
fetch() {
  local part=$staged/$1.part
  : >>"$part"
  call "blobs/$1" "$part" --header "@$state/credential" --fail --continue-at - 2>"$run/fetch.log"
  if [[ $(digest_like "$1" <"$part") == "$1" ]]; then
    mv -fT "$part" "$staged/$1" && return
  fi
  # Only a broken connection leaves a part worth keeping.
  [[ $(<"$run/fetch.log") == *"curl: ("@(7|18|28|56|92)")"* ]] || rm -f "$part"
  set_failure repair "cannot fetch $2; check the network, and that $staged has room" "$(log_end <"$run/fetch.log")"
  return 1
}

repair() {
  local digest path wanted=${answer[revision]}
  load_manifest
  if [[ $revision != "$wanted" ]]; then
    fetch "$wanted" "the list of its files" || return
    sync "$staged/$wanted" && mv -fT "$staged/$wanted" "$home/manifest" && sync "$home"
  fi
  while IFS=$'\t' read -r -u 3 digest path; do
    [[ -e $staged/$digest ]] || fetch "$digest" "$path" || return
  done 3< <(bash "$bin/layout.sh" needs)
  lay_out
  [[ -n $failure ]] || back_off # in case something undoes each repair
}

run_bootstrap() {
  local succeeded
  recall succeeded "$state/succeeded"
  [[ $succeeded != "${answer[grant]}" ]] || return 0
  base64 -d <<<"${answer[command]-}" >"$run/command"
  say "starting ${answer[unit]}"
  start_run "${answer[grant]}" "${answer[unit]}"
}

probe() {
  base64 -d <<<"${answer[probe]}" >"$run/probe"
  (umask 022 && unset LC_ALL TMPDIR && exec timeout --kill-after 5 30 bash -e "$run/probe") </dev/null &>"$run/probe.log"
  local code=$?
  if ((code == 0)); then
    probed=yes
    clear_failure
  else
    set_failure probe "the ready probe fails with status $code; it will be repeated until it passes" "$(log_end <"$run/probe.log")"
  fi
}

# The run is looked at before its result, so that a run which has ended is never
# reported without one.
write_report() {
  local laid succeeded passed path
  check_run
  recall succeeded "$state/succeeded"
  recall laid "$state/laid"
  recall passed "$state/finished"
  {
    field turn "$turn"
    field laid "$laid"
    field running "$running"
    field succeeded "$succeeded"
    field passed "$passed"
    field probed "$probed"
    field failure "$failure"
    field log "$failure_log"
    if [[ -z $running && ! -e $state/finished ]]; then
      load_manifest
      measure
      field measured yes
      for path in "${!found[@]}"; do
        printf 'path\t%s\t%s\t%s\n' "${found[$path]}" "${found_digest[$path]--}" "$path"
      done
    fi
  } >"$run/request"
}

# Follows the stage that the server has recorded.
take_stage() {
  case ${answer[stage]-} in
    bootstrapped | ready)
      [[ -e $state/finished ]] || durably "$state/finished" "${answer[passed]-yes}"
      [[ $failed_step == probe && ${answer[stage]} != ready ]] || clear_failure
      ;;
    enrolled | confirmed)
      [[ ! -e $state/finished ]] || rm -f "$state/finished"
      [[ $failed_step != probe ]] || clear_failure
      if [[ -n ${answer[unit]-} ]] && ! guard "${answer[unit]}"; then
        set_failure run "cannot put ${answer[unit]} behind the gate; check that /etc has room" ''
        answer[action]=wait answer[pause]=5
      fi
      ;;
    *) return 0 ;;
  esac
  [[ ${answer[stage]} != enrolled ]] || return 0
  [[ $failed_step != repair ]] || clear_failure
  : >"$run/placed"
  local copies=("$staged"/*)
  [[ ! -e ${copies[0]} ]] || { rm -rf "$staged" && mkdir "$staged"; }
}

# Replicas come and go during a node's life, and it may next boot when its own is gone.
take_replicas() {
  [[ ${answer[replicas]-} != "$replicas" ]] || return 0
  know_replicas "${answer[replicas]-}"
  durably "$state/replicas" "${answer[replicas]-}" && replicas=${answer[replicas]-}
}

# What has just failed is not tried again at once, but anything new is. After a
# pause the server is asked again: an old answer is never acted on.
due() {
  local task="${answer[action]} ${answer[revision]-} ${answer[command]-} ${answer[probe]-}"
  [[ $task == "$tried" ]] || tries=0 not_before=0 tried=$task
  ((SECONDS >= not_before)) && return
  sleep $((not_before - SECONDS < 5 ? not_before - SECONDS : 5))
  return 1
}

step() {
  if enrol; then
    write_report
    call "report?began=${config[began]-}" "$run/answer" --header "@$state/credential" --data-binary "@$run/request"
  fi
  case $status in
    200) ;;
    000 | 204) sleep 2 && return ;;
    401) say_once "$(<"$run/answer")" && sleep 60 && return ;;
    *) say_once "the server answered $status: $(<"$run/answer")" && sleep 5 && return ;;
  esac
  read_fields answer "$run/answer"
  turn=${answer[turn]}
  printf '%s\n' "$turn" 2>/dev/null >"$state/turn" # a lost one only costs a report
  [[ -z ${answer[stage]-} ]] || probed=''
  take_replicas
  take_stage
  case ${answer[action]} in
    repair) due && repair ;;
    run) due && run_bootstrap ;;
    probe) due && probe ;;
    watch) watch_run ;;
    stop) stop_run ;;
    again) ;;
    *) # The server has held the reply for as long as there was nothing to do.
      tried=''
      [[ -z ${answer[pause]-} ]] || sleep "${answer[pause]}"
      ;;
  esac
}

prepare
# The last turn shows a server whose records have gone back, even after a reboot.
recall turn "$state/turn"
[[ $turn == +([0-9]) ]] || turn=0
recall replicas "$state/replicas"
[[ -z $replicas ]] || know_replicas "$replicas"
enrol
lay_out_at_boot
while true; do step; done
