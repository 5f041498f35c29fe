#!/bin/bash
# Runs when the agent has ended. If that was asked for while the system goes on, it tells the server, which
# then shows the machine's health as unknown. After a shutdown or a crash, the machine is to be silent.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

[[ -e $state/enrolled && $(systemctl is-system-running) != stopping &&
  $(systemctl list-jobs --no-legend pilotlight-agent.service) == *" stop "* ]] || exit 0
recall replicas "$state/replicas"
know_replicas "$replicas"
for _ in "${servers[@]}"; do
  call stopped /dev/null --header "@$state/credential" --request POST --max-time 5
  [[ $status == @(000|503) ]] || break
done
