# shellcheck shell=bash
# Changes the files that a rollout's update lists, and puts the old ones back. Each function may be killed
# at any point and run again, and fails with a sentence that says why.
# shellcheck disable=SC2154 # sourced by rollout.sh

kept=$roll/kept # what was at each entry's path, named by the entry's number

# keep_old copies all that the update may replace, and lists the folders that it may make.
keep_old() {
  local i folder made=
  doing "keeping a copy of the files that change"
  { rm -rf "$kept" && mkdir "$kept"; } || fail "cannot write to $state; free some space there"
  for i in "${!entries[@]}"; do
    split "${entries[i]}"
    [[ $kind != @(script|on_change) ]] || continue
    if [[ -d $path && ($kind == @(directory|parent) || ! -L $path) ]]; then
      mkdir "$kept/$i" && copy_attributes "$path/." "$kept/$i"
    elif [[ -e $path || -L $path ]]; then
      cp -aT -- "$path" "$kept/$i"
    fi || fail "cannot keep a copy of $path; check that $state has room"
    [[ $kind == @(directory|parent) ]] && folder=$path || folder=${path%/*}
    while [[ ! -d $folder/ ]]; do made+=$folder$'\n' folder=${folder%/*}; done
  done
  { sort -ru <<<"$made" >"$kept/folders" && sync --file-system "$kept"; } || fail "cannot write to $state"
}

copy_attributes() {
  chcon --reference "$1" -- "$2" 2>/dev/null # there may be no SELinux
  chown --reference "$1" -- "$2" && chmod "0$(stat --format %04a -- "$1")" -- "$2"
}

# place_new removes a file only as a layout would: if Pilotlight created it, and nobody has changed it.
place_new() {
  local entry
  doing "placing its new files"
  trap remove_temporary EXIT # this is a subshell
  [[ ! -e $state/ledger ]] || read_fields ledger "$state/ledger"
  for entry in "${entries[@]}"; do
    split "$entry"
    if [[ $kind == remove && -f $path && ! -L $path && -n ${ledger[$path]-} ]] && is_ours "$path"; then
      { rm -f -- "$path" && sync -- "${path%/*}/"; } || fail "cannot remove $path, which is no longer in the bundles"
    fi
  done
  survey
  place_work
  for entry in "${entries[@]}"; do
    split "$entry"
    [[ $kind != script ]] || run_script "see its log"
  done
  survey
  if ((${#work[@]} > 0)); then
    split "${work[0]}"
    fail "$path is not as its bundle has it; check that no script or service changes it"
  fi
  durably "$roll/placed" "$(print_found placed)" || fail "cannot write to $state; free some space there"
}

# is_kept NUMBER succeeds if the file at $path is still the old one, so that a full disk need not take a copy.
is_kept() {
  local format='%F %a %u %g %C %s'
  [[ -f $path && ! -L $path && $(stat --format "$format" -- "$path" "$kept/$1" 2>/dev/null | uniq | wc -l) == 1 &&
    $(sha256sum <"$path") == "$(sha256sum <"$kept/$1")" ]]
}

# put_back first removes what is new, as a new folder may stand where an old file was.
put_back() {
  local i folder
  doing "putting its old files back"
  for i in "${!entries[@]}"; do
    split "${entries[i]}"
    [[ $kind != @(script|on_change) ]] || continue
    rm -rf -- "${path%/*}/.pilotlight-tmp" 2>/dev/null
    [[ $kind != file || -e $kept/$i || -L $kept/$i || ! -f $path ]] || rm -f -- "$path" ||
      fail "cannot remove the new $path; check that its file system is writable"
  done
  while IFS= read -r folder; do
    [[ -z $folder ]] || rmdir -- "$folder" 2>/dev/null # unless a service has put something in it
  done <"$kept/folders"
  for i in "${!entries[@]}"; do
    split "${entries[i]}"
    if [[ -d $kept/$i && ! -L $kept/$i ]]; then
      [[ $kind != directory ]] || copy_attributes "$kept/$i" "$path/."
    elif [[ -e $kept/$i || -L $kept/$i ]] && ! is_kept "$i"; then
      begin
      cp -aT -- "$kept/$i" "$temporary" && sync --file-system -- "${path%/*}/" && mv -fT -- "$temporary" "$path"
    fi || fail "cannot put the old $path back; check that its file system is writable and has room"
  done
  sync
}

# run_old_scripts runs the earlier script of each bundle whose new one may have run.
run_old_scripts() {
  local entry code=0
  local -A ran=()
  for entry in "${entries[@]}"; do
    split "$entry"
    [[ $kind != script ]] || ran[$path]=1
  done
  while IFS= read -r -u 3 entry; do
    split "$entry"
    [[ $kind == script && -n ${ran[$path]-} && -e $state/scripts/$digest ]] || continue
    doing "running the old script of bundle \"$path\""
    (user_script 10 600 "$state/scripts/$digest") || code=1
  done 3<"$home/manifest"
  return "$code"
}

run_on_change() {
  local entry code what
  for entry in "${entries[@]}"; do
    split "$entry"
    [[ $kind == on_change ]] || continue
    what="the on_change of bundle \"$path\""
    doing "running $what"
    say "== $what"
    (user_script 10 600 "$staged/$digest")
    code=$?
    ((code != 124)) || fail "$what did not end in 10 minutes"
    ((code == 0)) || fail "$what failed with status $code"
  done
}

# commit makes the new manifest the node's own, as if it had been laid out.
commit() {
  local i text='' script manifest=$home/manifest.new
  [[ ! -e $state/ledger ]] || read_fields ledger "$state/ledger"
  for i in "${!entries[@]}"; do
    split "${entries[i]}"
    [[ $kind != remove ]] || ledger["$path"]=
    [[ $kind != file || -e $kept/$i && -z ${ledger[$path]-} ]] || ledger["$path"]="$digest,"
  done
  for path in "${!ledger[@]}"; do
    [[ -z ${ledger[$path]} ]] || text+=$path$'\t'${ledger[$path]}$'\n'
  done
  { cp -- "$staged/${request[revision]}" "$manifest" && sync "$manifest" && mv -fT "$manifest" "$home/manifest" &&
    sync "$home" && durably "$state/ledger" "$text" && durably "$state/laid" "${request[revision]}"; } ||
    fail "cannot write to $state; free some space there"
  text=$(<"$home/manifest")
  for script in "$state"/scripts/*; do
    [[ $text == *"${script##*/}"* ]] || rm -f "$script"
  done
}
