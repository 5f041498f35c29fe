# shellcheck shell=bash
# Reads the manifest, and finds what is on disk at its paths. Each program is run
# on many paths at once, as a waiting node does this every few seconds.
# shellcheck disable=SC2034,SC2154 # sourced after common.sh

declare -a entries=()
declare -A found=() found_digest=()

# load_manifest sets $revision, and $entries to the manifest's lines.
load_manifest() {
  mapfile -t entries <"$home/manifest"
  revision=$(sha256sum <"$home/manifest")
  revision=${revision%% *}
}

# split LINE sets the variables that a manifest's line describes.
split() { IFS=$'\t' read -r kind mode owner group label digest path <<<"$1"; }

# measure sets found[PATH] to the tab-separated "type mode uid gid user group label" of each path
# that exists, and found_digest[PATH] for each regular file.
measure() {
  local entry kind mode owner group label digest path
  local -a targets=()
  local -A expected=()
  found=() found_digest=()
  for entry in "${entries[@]}"; do
    split "$entry"
    case $kind in
      file) targets+=("$path") expected[$path]=$digest ;;
      directory) targets+=("$path/.") ;; # it may be a link to one, as /opt often is
    esac
  done
  local i
  for ((i = 0; i < ${#targets[@]}; i += 500)); do
    measure_some "${targets[@]:i:500}"
  done
}

print_measurements() {
  load_manifest
  measure
  print_found path
}

# print_found NAME prints a report's line of that name for each path that measure found.
print_found() {
  local path
  for path in "${!found[@]}"; do
    printf '%s\t%s\t%s\t%s\n' "$1" "${found[$path]}" "${found_digest[$path]--}" "$path" || return
  done
}

measure_some() {
  local type bits uid gid user group context size identity path line like
  local -a small=()
  while IFS=$'\t' read -r type bits uid gid user group context size identity path; do
    path=${path%/.}
    [[ $type != regular* ]] || type='file'
    if [[ $context == *:*:* ]]; then
      context=${context#*:*:} && context=${context%%:*}
    else
      context=-
    fi
    printf -v line '%s\t%s\t%s\t%s\t%s\t%s\t%s' "$type" "$bits" "$uid" "$gid" "$user" "$group" "$context"
    found[$path]=$line
    like=${expected[$path]-}
    if [[ $type == file ]] && ((size > 1048576 || ${#like} > 64)); then
      digest_large "$path" "$identity"
    elif [[ $type == file ]]; then
      small+=("$path")
    fi
  done < <(stat --printf '%F\t%a\t%u\t%g\t%U\t%G\t%C\t%s\t%d.%i %s %y %z\t%n\n' -- "$@" 2>/dev/null)

  ((${#small[@]} > 0)) || return 0
  while IFS= read -r -d '' line; do
    found_digest[${line:66}]=${line:0:64}
  done < <(sha256sum --zero -- "${small[@]}")
}

# digest_large PATH IDENTITY hashes a file only if it is new or has been touched.
# The identity has the time of the inode's last change, which cannot be set back.
digest_large() {
  local like=${expected[$1]-} known sum
  local memo=$run/digest.${#like}.${2%% *}
  recall known "$memo"
  if [[ ${known#* } != "$2" ]]; then
    sum=$(digest_like "$like" <"$1") || return 0
    known="$sum $2"
    printf '%s\n' "$known" >"$memo"
  fi
  found_digest[$1]=${known%% *}
}
