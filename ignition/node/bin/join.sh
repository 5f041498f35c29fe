#!/bin/bash
# Runs a bootstrap's join, in pilotlight-bootstrap.service, with that bootstrap's outputs as files.
# The server gives the turn to another member once the time limit has passed, so this keeps to it.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

declare -A request=()
read_fields request "$run/join" # the answer that asked for it, and the replica that gave it
servers=("${request[server]}")

export PILOTLIGHT_OUTPUTS=$run/outputs
trap 'rm -rf "$PILOTLIGHT_OUTPUTS"' EXIT
rm -rf "$PILOTLIGHT_OUTPUTS" && mkdir "$PILOTLIGHT_OUTPUTS" || exit

for output in ${request[outputs]-}; do
  name=${output%=*} digest=${output#*=}
  call "blobs/$digest" "$PILOTLIGHT_OUTPUTS/$name" --header "@$state/credential" --fail --max-time 20
  [[ $status == 200 && $(digest_like "$digest" <"$PILOTLIGHT_OUTPUTS/$name") == "$digest" ]] ||
    fail "cannot fetch the output \"$name\" from Pilotlight"
done

base64 -d <<<"${request[command]}" >"$run/join.script" || exit
(user_script 10 $((request[limit] - SECONDS)) "$run/join.script")
code=$?
((SECONDS < request[limit])) || fail "the join did not end in $((request[limit] / 60)) minutes, and was stopped"
exit "$code"
