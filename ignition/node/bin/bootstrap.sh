# shellcheck shell=bash
# The agent's part in running a bootstrap: start the unit under a grant, and see
# how it ends. The unit's own hooks record a success, so that it is not lost if
# the agent is gone by then.
# shellcheck disable=SC2154 # sourced by agent.sh

starter= # the process that waits on "systemctl start"

# guard UNIT makes the unit refuse to start without a grant. Ignition has done
# this already, unless the definitions have named another unit since.
guard() {
  local folder=$units/$1.d
  [[ ! -e $folder/pilotlight-gate.conf ]] || return 0
  (umask 022 && mkdir -p "$folder" && durably "$folder/pilotlight-gate.conf" "$(<"$home/gate.conf")") &&
    systemctl daemon-reload
}

# start_run GRANT UNIT
start_run() {
  systemctl daemon-reload # a bundle may have brought or changed the unit
  systemctl reset-failed "$2" 2>/dev/null
  rm -f "$run/start.status" "$run/began" "$run/cursor"
  printf '%s %s %(%s)T\n' "$1" "$2" -1 >"$run/running"
  mkdir -p "$run/grant"
  printf '%s\n' "$1" >"$run/grant/$2"
  {
    systemctl start "$2" 2>"$run/start.log"
    echo $? >"$run/start.status"
  } &
  starter=$!
}

# has_ended UNIT succeeds if the unit has nothing more to run. It fills the caller's array "is".
has_ended() {
  local properties
  properties=$(systemctl show --property ActiveState,SubState,Job,Result,ExecMainStatus "$1") || return
  read_fields is <(printf '%s\n' "${properties//=/$'\t'}")
  [[ -z ${is[Job]-} ]] && [[ ${is[ActiveState]} == @(inactive|failed) || ${is[SubState]} == exited ]]
}

# check_run sets $running to the grant of a run in progress, and records how a finished one ended.
check_run() {
  local grant unit since
  running=
  [[ -e $run/running ]] || return 0
  read -r grant unit since <"$run/running"
  running=$grant
  if [[ -n $starter ]] && kill -0 "$starter" 2>/dev/null; then return 0; fi
  local -A is
  has_ended "$unit" || return 0
  rm -f "$run/grant/$unit" "$run/watched"
  journalctl --sync 2>/dev/null
  log_run
  record_outcome || return 0
  [[ $failed_step == run ]] || add_to_log "== it has succeeded"
  rm -f "$run/running"
  running='' starter=''
}

record_outcome() {
  local succeeded begun started outcome="failed (${is[Result]}, status ${is[ExecMainStatus]})"
  recall succeeded "$state/succeeded"
  recall begun "$state/begun"
  recall started "$run/start.status"
  if [[ $succeeded == "$grant" ]]; then
    clear_failure
    return 0
  fi
  local skipped=
  [[ $started != 0 || -e $run/began ]] || skipped=1
  # We may see a service with RemainAfterExit end before its hook does. And a unit
  # whose own condition says "already done" is believed only after a crash in mid-run.
  if [[ ${is[SubState]} == exited && ${is[ExecMainStatus]} == 0 && -e $run/began ]] ||
    [[ -n $skipped && $begun == "$grant" ]]; then
    durably "$state/succeeded" "$grant" && clear_failure
    return
  fi
  rm -f "$state/begun"
  [[ ${is[Result]} != success ]] || outcome="did not run to its end"
  [[ -z $skipped ]] || outcome="was skipped, as a Condition in it is false"
  local what="the bootstrap, $unit,"
  [[ $grant != join-* ]] || what="its join"
  set_failure run "$what $outcome; it will be run again" \
    "$({ cat "$run/start.log"; journal_end "$unit" "$since"; } | log_end)"
}

# watch_run returns when the run ends, has printed more, or it is time to tell the server that it goes on.
watch_run() {
  local until=$((SECONDS + 10)) look=$((SECONDS + ${answer[log_every]-9}))
  while [[ -n $running ]] && ((SECONDS < until)); do
    sleep 0.5
    check_run
    ((SECONDS >= look)) || continue
    log_run && return
    look=$((SECONDS + ${answer[log_every]-9}))
  done
}

stop_run() {
  local grant unit since
  read -r grant unit since <"$run/running" || return 0
  say "stopping $unit: its grant has been taken away"
  rm -f "$run/grant/$unit"
  systemctl stop --no-block "$unit"
  watch_run
  clear_failure
}
