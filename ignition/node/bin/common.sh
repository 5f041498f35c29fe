# shellcheck shell=bash
# The node's scripts share this file. They use only bash, coreutils, curl, tar, systemd, lsblk and efibootmgr.
# shellcheck disable=SC2034 # the scripts that source this one use its variables

export LC_ALL=C PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
umask 077

bin=${BASH_SOURCE[0]%/*}
home=${bin%/*}
# Once a rollout has replaced the agent, this link leads to its scripts, and those in bin only lead there.
if [[ $bin != "$home/agent" && -e $home/agent/${0##*/} && ! -e $home/fresh ]]; then
  exec bash "$home/agent/${0##*/}" "$@"
fi
state=$home/state   # survives a reboot
staged=$home/staged # contents waiting to be placed, named by their SHA-256
roll=$state/rollout # its turn in a rollout, if it has one
units=${PILOTLIGHT_UNITS:-/etc/systemd/system}
run=${PILOTLIGHT_RUN:-/run/pilotlight} # gone after a reboot
[[ -d $run ]] || mkdir -p "$run"
no_authorities=$run/no-authorities # in place of the public ones, which curl would trust beside ours
[[ -d $no_authorities ]] || mkdir "$no_authorities"
export TMPDIR=$run # for here-strings, which must work on a full disk
max_output=1048576
fetch_failed=3 # a step's exit status, after which another replica is tried

say() { printf '%s\n' "$*" >&2; }

say_once() {
  [[ $* == "${last_said-}" ]] || say "$*"
  last_said=$*
}

# fail MESSAGE ends a step, and the message becomes the machine's problem.
fail() {
  printf '%s\n' "$*"
  exit 1
}

# doing PHRASE completes "it is ..." in the machine's status, for as long as a step runs.
doing() { printf '%s\n' "$*" >"$run/doing"; }

# user_script GRACE LIMIT FILE replaces the calling subshell with a user's script.
user_script() {
  umask 022 && cd / && unset LC_ALL TMPDIR && exec timeout --kill-after "$1" "$2" bash -e "$3" </dev/null >&2
}

# recall VARIABLE FILE reads the file's first line, or "" if there is no file.
recall() {
  printf -v "$1" ''
  [[ ! -e $2 ]] || IFS= read -r "${1?}" <"$2" || true
}

# read_fields ARRAY FILE fills an associative array from "name<tab>value" lines.
read_fields() {
  local -n fields=$1
  local name value
  fields=()
  while IFS=$'\t' read -r name value; do
    [[ -z $name ]] || fields["$name"]=$value
  done <"$2"
}

# durably FILE TEXT writes the file so that after a crash it has the old text or the new.
durably() {
  if ! printf '%s\n' "$2" >"$1.new"; then
    # Ignition left a reserve, so that a node can say that its disk is full.
    rm -f "$home/reserve" && printf '%s\n' "$2" >"$1.new" || return
  fi
  sync "$1.new" && mv -fT "$1.new" "$1" && sync "${1%/*}"
}

# call ROUTE OUTPUT [CURL OPTION...] asks the server. It sets $curl_code and $http_status, and $status to
# the latter, or to 000 if curl failed. If that replica is down, the next call goes to another.
call() {
  status=$(curl --disable --silent --show-error --noproxy '*' --cacert "$home/ca.crt" --capath "$no_authorities" \
    --connect-timeout 5 --speed-limit 1 --speed-time 40 --header Expect: \
    --output "$2" --write-out '%{http_code}' "${@:3}" "${servers[0]}/node/v1/$1")
  curl_code=$? http_status=$status
  ((curl_code == 0)) || status=000
  [[ $status != @(000|503) ]] || next_server
}

# fetch DIGEST WHAT stages a blob, and resumes a download that broke off.
fetch() {
  local part=$staged/$1.part
  doing "fetching $2"
  : >>"$part"
  call "blobs/$1" "$part" --header "@$state/credential" --fail --continue-at -
  [[ $(digest_like "$1" <"$part") == "$1" ]] && mv -fT "$part" "$staged/$1" && return
  # Only a broken connection leaves a part worth keeping.
  [[ $curl_code == @(7|18|28|56|92) ]] || rm -f "$part"
  return 1
}

next_server() { servers=("${servers[@]:1}" "${servers[0]}"); }

# know_replicas URLS makes them the servers, with the one in use still first. The
# URL that the node was given stays among them: it may be a name for them all.
know_replicas() {
  local url urls
  read -r -a urls <<<"${config[url]-} $1"
  servers=("${servers[0]}")
  for url in "${urls[@]}"; do
    [[ " ${servers[*]} " == *" $url "* ]] || servers+=("$url")
  done
}

# digest_like DIGEST prints the SHA-256 of standard input, or its SHA-512 if DIGEST is one.
digest_like() {
  local sum
  if ((${#1} == 128)); then sum=$(sha512sum); else sum=$(sha256sum); fi && printf '%s' "${sum%% *}"
}

# field NAME VALUE prints one line of a report.
field() { printf '%s\t%s\n' "$1" "${2//[$'\t\n']/ }"; }

# log_end prints the end of standard input, as a report carries it.
log_end() { tail -n 20 | tail -c 4000 | base64 -w 0; }

# journal_end UNIT SINCE prints the end of what a unit has logged since a Unix time.
journal_end() {
  journalctl --sync 2>/dev/null
  journalctl --quiet --boot --unit "$1" --since "@$2" --lines 20 --output cat --no-pager
}

declare -A config=()
[[ ! -e $home/config ]] || read_fields config "$home/config"
servers=("${config[url]-}")
know_replicas "${config[replicas]-}"
