# shellcheck shell=bash
# Places a manifest's entries, for layout.sh and update.sh. No destination ever has part of a file.
# shellcheck disable=SC2154 # sourced after common.sh and measure.sh

temporary=
remove_temporary() { [[ -z $temporary ]] || rm -rf -- "$temporary"; }
trap remove_temporary EXIT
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

# place_work makes the entries of $work what they should be.
place_work() {
  local entry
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
}

# run_script CONSEQUENCE runs the script of the entry that was last split.
run_script() {
  path="the script of bundle \"$path\""
  [[ -e $staged/$digest ]] || fail "$path has not been fetched"
  verify "$staged/$digest"
  doing "running $path"
  (user_script 10 600 "$staged/$digest")
  local code=$?
  ((code != 124)) || fail "$path did not end in 10 minutes; if it starts units, use systemctl --no-block"
  ((code == 0)) || fail "$path failed with status $code; $1"
  mkdir -p "$state/scripts" && cp -- "$staged/$digest" "$state/scripts/" # in case a rollout has to go back to it
}
