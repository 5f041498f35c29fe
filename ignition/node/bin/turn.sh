# shellcheck shell=bash
# The agent's part in a rollout. A turn is on disk before it begins, and stays there until the server
# has its outcome. rollout.sh does the work.
# shellcheck disable=SC2154 # sourced by agent.sh

roll_ticket='' roll_outcome=''

read_turn() {
  local phase
  recall roll_ticket "$roll/ticket"
  recall phase "$roll/phase"
  roll_outcome=${phase% *}
  [[ -n $roll_ticket && $roll_outcome == @(done|untouched|undone|unready) ]] || roll_outcome=
}

turn_is_open() { read_turn && [[ -n $roll_ticket && -z $roll_outcome ]]; }

# begin_turn writes the ticket last, so a turn that has one is whole.
begin_turn() {
  local phase=drain
  [[ -z ${answer[update]-} ]] || phase=fetch
  if ! { rm -rf "$roll" && mkdir "$roll" && sync "$state" &&
    durably "$roll/request" "$(pass_on update revision agent probes probe_seconds drain)" &&
    durably "$roll/phase" "$phase 0" && durably "$roll/ticket" "${answer[ticket]}"; }; then
    set_failure rollout "cannot begin its turn in a rollout; free some space in $state" ''
    sleep 30
    return
  fi
  [[ $phase == drain ]] || clear_log # which may quote files that the server no longer knows
  not_before=0
  start_step rollout
}

# resume_turn needs no server: the turn's own change may have cut the node off from it.
resume_turn() {
  turn_is_open && check_step 0 && turn_is_open || return 0
  if ((SECONDS >= not_before)); then start_step rollout; else sleep 2; fi
}

end_turn() {
  [[ -n $roll_outcome && ${answer[ended]-} == "$roll_ticket" ]] || return 0
  [[ ! -d $roll/kept ]] || clear_log
  rm -f "$roll/ticket" && sync "$roll" && rm -rf "$roll"
  clear_failure rollout
}

# print_turn prints a report's part. An outcome waits for the end of its step, and so of its log.
print_turn() {
  local why=()
  read_turn
  [[ -n $roll_ticket ]] || return 0
  [[ ! -e $run/step ]] || roll_outcome=
  [[ ! -e $roll/failure ]] || mapfile -t why <"$roll/failure"
  field ticket "$roll_ticket"
  field outcome "$roll_outcome"
  field turn_failure "${why[0]-}"
  field turn_log "${why[1]-}"
  [[ $roll_outcome != 'done' || ! -e $roll/placed ]] || cat "$roll/placed"
  if [[ -n ${why[1]-}$failure_log ]] || has_new_lines; then print_kept; fi
}

# print_kept sends the files that the turn replaces, so that the server can remove them from its log.
print_kept() {
  local file files=("$roll"/kept/[0-9]*)
  ((${#files[@]} <= 50)) || return 0
  for file in "${files[@]}"; do
    [[ ! -f $file || -L $file ]] || field draft "$(head -c 262144 -- "$file" | base64 -w 0)"
  done
  field kept "$roll_ticket"
}

# reboot_once TICKET keeps a machine that does not boot from the network from rebooting for ever.
reboot_once() {
  local last
  recall last "$state/rebooted"
  [[ $last != "$1" ]] && durably "$state/rebooted" "$1" || return 0
  say "rebooting into the network, for a rollout"
  systemctl reboot
}
