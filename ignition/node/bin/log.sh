# shellcheck shell=bash
# The node's log, for "pilotlight logs": what its steps and runs have printed. Each line begins with a
# rising id, and a report carries the lines that the server lacks. The server removes the secrets.
# shellcheck disable=SC2154 # sourced by agent.sh

log_kept=500
declare -a log=()
last_id=0

load_log() {
  local line
  [[ -e $state/log ]] || return 0
  while IFS= read -r line; do
    [[ $line != [1-9]+([0-9])$'\t'* ]] || log+=("$line") last_id=${line%%$'\t'*}
  done <"$state/log"
}

clear_log() {
  log=()
  rm -f "$state/log"
}

has_new_lines() { ((${#log[@]} > 0 && last_id > ${answer[logged]-$last_id})); }

# add_to_log LINE... keeps a line whole or not at all, as part of a secret would not be recognised.
add_to_log() {
  local line now
  printf -v now '%(%s)T000000' -1
  for line; do
    ((${#line} <= 2000)) || line="(a line of ${#line} bytes)"
    last_id=$((last_id < now ? now : last_id + 1))
    log+=("$last_id"$'\t'"$line")
    printf '%s\n' "${log[-1]}" 2>/dev/null >>"$state/log" # a full disk must not stop it from being sent
  done
  ((${#log[@]} > 2 * log_kept)) || return 0
  log=("${log[@]: -log_kept}")
  printf '%s\n' "${log[@]}" 2>/dev/null >"$state/log"
}

# log_step adds the whole lines that the step has printed since the last call.
log_step() {
  local had lines
  [[ -s $run/step.log ]] || return 0
  recall had "$run/step.logged"
  lines=$(wc -l <"$run/step.log")
  ((lines > ${had:-0})) || return 0
  printf '%s\n' "$lines" >"$run/step.logged"
  mapfile -t lines < <(head -n "$lines" "$run/step.log" | tail -n "+$((${had:-0} + 1))" | tail -n "$log_kept")
  add_to_log "${lines[@]}"
}

# log_run does the same for the unit of a run or a join. It fails if there was nothing new.
log_run() {
  local unit since cursor lines
  [[ -e $run/running ]] && read -r _ unit since <"$run/running" || return
  recall cursor "$run/cursor"
  local from="--since=@$since"
  [[ -z $cursor ]] || from="--after-cursor=$cursor"
  mapfile -t lines < <(journalctl --quiet --boot --unit "$unit" "$from" --show-cursor --output cat --no-pager |
    tail -n "$log_kept")
  ((${#lines[@]} > 1)) || return
  printf '%s\n' "${lines[-1]#-- cursor: }" >"$run/cursor"
  add_to_log "${lines[@]:0:${#lines[@]}-1}"
}

# print_log prints a report's part. A log may quote a file that is to become an output, which the
# server does not have yet, so those files come along.
print_log() {
  local first=${#log[@]} had=${answer[logged]-$last_id} path paths
  while ((first > 0)) && ((${log[first - 1]%%$'\t'*} > had)); do first=$((first - 1)); done
  field logged "$((${#log[@]} > 0 ? last_id : 0))"
  ((first == ${#log[@]})) || printf 'line\t%s\n' "${log[@]:first}"
  [[ -n $failure_log ]] || ((first < ${#log[@]})) || return 0
  recall path "$run/output.paths"
  IFS=$'\t' read -r -a paths <<<"$path"
  for path in "${paths[@]}" "$run"/drafts/*; do
    [[ ! -f $path ]] || field draft "$(head -c "$max_output" -- "$path" | base64 -w 0)"
  done
}
