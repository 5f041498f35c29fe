#!/bin/bash
# hook.sh ROLE EVENT UNIT runs inside the bootstrap's or the installer's own
# unit, which is the one place sure to see how it ends. A unit has succeeded when
# a oneshot's commands have all passed, or when any other kind exits with 0 of
# its own accord.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
role=$1 event=$2 unit=${3-}

bootstrap_begin() {
  recall grant "$run/grant/$unit"
  if [[ -z $grant ]]; then
    say "$unit has no grant from Pilotlight; see: pilotlight bootstrap status"
    return 1
  fi
  durably "$state/begun" "$grant" && printf '%s\n' "$grant" >"$run/began"
}

bootstrap_succeeded() {
  recall grant "$run/began"
  sync --file-system /etc /var # or a power cut could keep the success, and lose the files that it wrote
  durably "$state/succeeded" "$grant"
}

bootstrap_failed() { :; } # the agent finds that out, and a lost failure only means another run

bootstrap_ended() {
  rm -f "$run/grant/$unit"
  # The bootstrap may have stopped the agent. During a shutdown this is refused,
  # and the agent sends the result after the next boot.
  systemctl start --no-block pilotlight-agent.service 2>/dev/null || true
}

installer_begin() {
  if [[ ! -s $run/attempt ]]; then
    say "$unit has not been allowed to start; see: journalctl -u pilotlight-guard"
    return 1
  fi
  printf '%(%s)T\n' -1 >"$run/began"
}

# The live system keeps nothing, so its reboot waits until the server has the result.
installer_succeeded() {
  : >"$run/installed"
  until tell_installed </dev/null; do
    say "cannot tell Pilotlight that the installation has succeeded; trying again"
    sleep 2
  done
}

installer_failed() {
  local since pause outcome="${SERVICE_RESULT-}, status ${EXIT_STATUS-}"
  recall since "$run/began"
  {
    field failure "the installer, $unit, failed ($outcome); it runs again at the next network boot"
    field log "$(journal_end "$unit" "${since:-0}" | log_end)"
  } >"$run/failure"
  for pause in 1 2 4 0; do
    for _ in "${servers[@]}"; do
      tell_installed <"$run/failure" && return
    done
    sleep "$pause"
  done
}

installer_ended() { :; }

tell_installed() {
  call "installed?mac=${config[mac]}&attempt=$(<"$run/attempt")" /dev/null --data-binary @-
  [[ $status == 2?? || $status == 409 ]] # a refusal will not change
}

# A script that ends with "systemctl reboot" races the shutdown to its own exit.
# pilotlight-hold.service is stopped before the unit, and lets it win.
delay_shutdown() {
  [[ $(systemctl is-system-running) == stopping ]] || return 0
  while [[ -e $run/watched ]] && ((SECONDS < 30)); do sleep 0.2; done
}

# Many programs exit with 0 when they are told to stop, their work half done.
exited_well() {
  [[ $(systemctl show --property ExecMainCode,ExecMainStatus --value "$unit") == $'1\n0' &&
    $(systemctl list-jobs --no-legend "$unit") != *" "@(stop|restart)+(" ")running* ]]
}

succeed() {
  "${role}_succeeded" || exit
  rm -f "$run/watched"
  "${role}_ended"
}

# No hook fires when a service with RemainAfterExit ends, so one stays behind.
await_exit() {
  while [[ -n ${MAINPID-} && -e /proc/$MAINPID ]]; do sleep 0.5; done
  if exited_well; then succeed; fi
}

recall type "$run/watched"
# shellcheck disable=SC2154 # recall sets it
case $event in
  begin)
    "${role}_begin" || exit
    systemctl show --property Type --value "$unit" >"$run/watched"
    systemctl start --job-mode ignore-dependencies pilotlight-hold.service || true
    ;;
  started)
    if [[ $type == oneshot ]]; then
      succeed
    elif [[ $type != forking && $(systemctl show --property RemainAfterExit --value "$unit") == yes ]]; then
      await_exit &
    fi
    ;;
  stopped)
    if [[ -n $type && -e $run/installed ]] ||
      { [[ -n $type && $type != oneshot && ${SERVICE_RESULT-} == success ]] && exited_well; }; then
      "${role}_succeeded"
    elif [[ -n $type || ${SERVICE_RESULT-} != success ]]; then
      "${role}_failed"
    fi
    rm -f "$run/watched"
    "${role}_ended"
    ;;
  hold) delay_shutdown ;;
esac
