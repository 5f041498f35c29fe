#!/bin/bash
# Puts the manifest's folders and files in place, then runs its scripts.
#
#   layout.sh         do it; on failure, print a sentence that says why
#   layout.sh check   succeed only if there is nothing to do
#   layout.sh needs   print the digest and path of all that must first be staged
#
# It may be killed at any point and run again. It consumes nothing, no
# destination ever has part of a file, and a second run changes nothing.
set -u
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source-path=SCRIPTDIR source=measure.sh
source "$bin/measure.sh"

# shellcheck source-path=SCRIPTDIR source=place.sh
source "$bin/place.sh"

# update_ledger notes the files about to be created, and removes those that an earlier
# revision added and this one lacks, unless someone has changed them since.
update_ledger() {
  local entry text=
  local -A wanted=()
  [[ ! -e $state/ledger ]] || read_fields ledger "$state/ledger"
  for entry in "${entries[@]}"; do
    split "$entry"
    [[ $kind == file ]] || continue
    wanted[$path]=1
    if [[ -z ${found[$path]-} || -n ${ledger[$path]-} ]] && [[ ${ledger[$path]-} != *$digest* ]]; then
      ledger[$path]+="$digest,"
    fi
  done
  for path in "${!ledger[@]}"; do
    if [[ -n ${wanted[$path]-} ]]; then
      text+=$path$'\t'${ledger[$path]}$'\n'
      continue
    fi
    rm -rf -- "${path%/*}/.pilotlight-tmp"
    if [[ -f $path && ! -L $path ]] && is_ours "$path"; then
      { rm -f -- "$path" && sync -- "${path%/*}/"; } || fail "cannot remove $path, which is no longer in the bundles"
    fi
  done
  durably "$state/ledger" "$text" || fail "cannot write to $state; free some space there"
}

lay_out() {
  local entry
  # Without this file the scripts run again, however far this run gets.
  if [[ -e $state/laid ]]; then
    { rm -f "$state/laid" && sync "$state"; } || fail "cannot write to $state"
  fi
  doing "placing its files"
  update_ledger
  place_work
  for entry in "${entries[@]}"; do
    split "$entry"
    [[ $kind != script ]] || run_script 'it will be run again'
  done
  durably "$state/laid" "$revision" || fail "cannot write to $state; free some space there"
}

list_needs() {
  local entry
  for entry in "${entries[@]}"; do
    split "$entry"
    if [[ $kind == script ]] || { [[ $kind == file ]] && ! contents_right; }; then
      [[ -e $staged/$digest ]] || printf '%s\t%s\n' "$digest" "$path"
    fi
  done
}

[[ -d $state ]] || mkdir -p "$state"
doing "measuring its files"
load_manifest
survey
recall laid "$state/laid"
# shellcheck disable=SC2154 # recall sets it
[[ ${#work[@]} -gt 0 || $laid != "$revision" ]] || exit 0
case ${1-} in
  check) exit 1 ;;
  needs) list_needs ;;
  *) lay_out ;;
esac
