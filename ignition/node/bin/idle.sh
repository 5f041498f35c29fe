# shellcheck shell=bash
# What the agent does for a node that is ready: it keeps health.sh running, and in a large fleet it sends
# pulses between its reports.
# shellcheck disable=SC2154 # sourced by agent.sh

checker='' verdict_sent=''

# follow_check starts a new check at once, as a rollout may be waiting for its verdict.
follow_check() {
  local had
  recall had "$run/check"
  if [[ ${answer[check]-} != "$had" ]]; then
    [[ -z $checker ]] || kill "$checker" 2>/dev/null
    checker=
    rm -f "$run/check"
    [[ -z ${answer[check]-} ]] || printf '%s\n' "${answer[check]}" >"$run/check"
  fi
  [[ -e $run/check ]] && ! kill -0 "$checker" 2>/dev/null || return 0
  bash "$bin/health.sh" &
  checker=$!
}

read_verdict() {
  verdict=()
  [[ ! -e $run/verdict ]] || mapfile -t verdict <"$run/verdict"
}

print_health() {
  local verdict
  read_verdict
  verdict_sent="${verdict[*]:0:2}"
  field checked "${verdict[0]-}"
  field unhealthy "${verdict[1]-}"
  field unhealthy_log "${verdict[2]-}"
}

print_system() {
  local kernel boot
  recall kernel /proc/sys/kernel/osrelease
  recall boot /proc/sys/kernel/random/boot_id
  field agent "$version"
  field os "$os"
  field kernel "$kernel"
  field boot "$boot"
}

# doze UNTIL sleeps until $SECONDS is that, and fails if there is news to report.
doze() {
  local verdict nap
  while ((SECONDS < $1)); do
    nap=$(($1 - SECONDS))
    [[ ! -e $run/check ]] || nap=$((nap < 5 ? nap : 5))
    sleep "$nap"
    read_verdict
    [[ ${verdict[*]:0:2} == "$verdict_sent" ]] || return
  done
}

# rest sleeps for as long as the answer says, or for as long as the server takes its pulses.
rest() {
  local pulse next=$SECONDS
  [[ -n ${answer[pulses]-} ]] || doze $((SECONDS + ${answer[pause]-0})) || return 0
  for pulse in ${answer[pulses]-}; do
    next=$((next + answer[pulse_every]))
    doze "$next" || return 0
    # Waking up costs the server more than a pulse does, so nodes whose clocks agree send theirs together.
    sleep "$(printf '0.%09d' $((999999999 - 10#$(date +%N))))"
    [[ $(curl --disable --silent --globoff --noproxy '*' --max-time 5 --request POST --output /dev/null \
      --write-out '%{http_code}' "${answer[pulse_url]}/$pulse") == 204 ]] || return 0
  done
}

recall version "$bin/version"
# shellcheck source=/dev/null
os=$(source /etc/os-release && echo "${NAME-} ${VERSION_ID-}")
