#!/bin/bash
# Repeats the health check in $run/check, beside the agent, and leaves its verdict in $run/verdict: the
# check's id, and for a failure a sentence and the end of the log. It ends when the check is withdrawn.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

every=10
failures=0 id=''

run_check() {
  local script
  for script; do
    base64 -d <<<"$script" >"$run/check.script"
    (user_script 5 30 "$run/check.script") 2>"$run/check.log" || return
  done
}

verdict() { printf '%s\n' "$@" >"$run/verdict.new" && mv -f "$run/verdict.new" "$run/verdict"; }

while [[ -e $run/check ]] && read -r -a check <"$run/check"; do
  [[ ${check[0]} == "$id" ]] || id=${check[0]} failures=0
  run_check "${check[@]:1}"
  code=$?
  failures=$((code == 0 ? 0 : failures + 1))
  how="fails with status $code"
  ((code != 124)) || how='does not end in 30 seconds'
  if ((failures == 0)); then
    verdict "$id"
  elif ((failures == 3)); then # one or two may be a restart
    verdict "$id" "its health command $how" "$(log_end <"$run/check.log")"
  fi
  sleep $((failures == 1 || failures == 2 ? 2 : every))
done
