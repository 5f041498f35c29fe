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

temporary=
trap '[[ -z $temporary ]] || rm -rf -- "$temporary"' EXIT
declare -A ledger=() # by path, the digests of files that Pilotlight created

is_account() { [[ $1 == "$2" || $1 == "$3" ]]; }

attributes_right() {
  local type bits uid gid user name context
  IFS=$'\t' read -r type bits uid gid user name context <<<"${found[$path]-}"
  [[ $type == "$kind" ]] && ((8#$bits == 8#$mode)) &&
    is_account "$owner" "$uid" "$user" && is_account "$group" "$gid" "$name" &&
    [[ $label == - || $context == - || $context == "$label" ]]
}

contents_right() { [[ ${found_digest[$path]-} == "$digest" ]]; }

# survey sets $work to the entries that are not as they should be.
survey() {
  local entry
  work=()
  measure
  for entry in "${entries[@]}"; do
    split "$entry"
    case $kind in
      parent) [[ -d $path ]] || work+=("$entry") ;;
      directory) attributes_right || work+=("$entry") ;;
      file) contents_right && attributes_right || work+=("$entry") ;;
    esac
  done
}

# The mode comes after the owner, as chown clears setuid.
set_attributes() {
  local user=$owner name=$group
  [[ $user == *[!0-9]* ]] || user=+$user
  [[ $name == *[!0-9]* ]] || name=+$name
  chown -- "$user:$name" "$1" ||
    fail "cannot give $path to $owner:$group; add the user and group to the Ignition config, or use numeric ids"
  chmod -- "0$mode" "$1" || fail "cannot set the mode of $path"
  if [[ $label != - && $(stat --format %C -- "$home" 2>/dev/null) == *:*:* ]]; then
    chcon --type "$label" -- "$1" ||
      fail "cannot label $path $label; check that the node's SELinux policy has that type"
  fi
}

make_folder() {
  [[ ! -d $1/ ]] || return 0
  make_folder "${1%/*}"
  { mkdir -Z -m 0755 -- "$1" && sync -- "${1%/*}/"; } ||
    fail "cannot make the folder $1 for $path; check that its file system is writable and has room"
}

# begin sets $temporary to a free name beside $path.
begin() {
  make_folder "${path%/*}"
  temporary=${path%/*}/.pilotlight-tmp
  [[ ! -e $temporary && ! -L $temporary ]] || rm -rf -- "$temporary"
}

# With -Z, what has no label of its own gets the one that SELinux's policy has for
# its path, as if Ignition had written it. Without SELinux, -Z does nothing.
finish() {
  local flags=-fT
  [[ $label != - ]] || flags+=Z
  set_attributes "$temporary"
  { sync -- "$temporary" && mv "$flags" -- "$temporary" "$path" && sync -- "${path%/*}/"; } ||
    fail "cannot put $path in place; remove whatever is in its way"
  temporary=
}

place_folder() {
  begin
  mkdir -- "$temporary" || fail "cannot make the folder $path; check that its file system is writable and has room"
  finish
}

place_file() {
  [[ -e $staged/$digest ]] || fail "the contents of $path have not been fetched"
  begin
  cat -- "$staged/$digest" >"$temporary" ||
    fail "cannot write $path; check that its file system is writable and has room"
  verify "$temporary"
  finish
}

verify() {
  [[ $(digest_like "$digest" <"$1") != "$digest" ]] || return 0
  rm -f -- "$staged/$digest"
  fail "the staged copy of $path was damaged, and will be fetched again"
}

# is_ours PATH succeeds if the file has one of the digests that the ledger has for it.
is_ours() {
  local old
  for old in ${ledger[$1]//,/ }; do
    [[ $(digest_like "$old" <"$1") != "$old" ]] || return 0
  done
  return 1
}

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

run_script() {
  path="the script of bundle \"$path\""
  [[ -e $staged/$digest ]] || fail "$path has not been fetched"
  verify "$staged/$digest"
  doing "running $path"
  (user_script 10 600 "$staged/$digest")
  local code=$?
  ((code != 124)) || fail "$path did not end in 10 minutes; if it starts units, use systemctl --no-block"
  ((code == 0)) || fail "$path failed with status $code; it will be run again"
}

lay_out() {
  local entry
  # Without this file the scripts run again, however far this run gets.
  if [[ -e $state/laid ]]; then
    { rm -f "$state/laid" && sync "$state"; } || fail "cannot write to $state"
  fi
  doing "placing its files"
  update_ledger
  for entry in "${work[@]}"; do
    split "$entry"
    if [[ $kind == file ]] && ! contents_right; then
      place_file
    elif [[ $kind != file && ! -d $path ]]; then
      place_folder
    elif [[ $kind != parent ]]; then
      set_attributes "$path"
      sync -- "$path"
    fi
  done
  for entry in "${entries[@]}"; do
    split "$entry"
    [[ $kind != script ]] || run_script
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
