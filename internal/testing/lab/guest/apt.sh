# shellcheck shell=bash
# Access to Debian's archive that leaves this machine's own package state alone.

# debian_mirror prints the Debian mirror that this machine uses.
debian_mirror() {
  # shellcheck disable=SC2016 # the format is apt's
  local list=(apt-get indextargets --format '$(REPO_URI)' 'Created-By: Packages' 'Label: Debian')
  [ -n "$("${list[@]}")" ] || apt-get update -q >&2
  "${list[@]}" | sed -n 1p | grep .
}

# use_suite SUITE points the apt commands that follow at that release of Debian.
use_suite() {
  local state=$PWD/apt/$1 mirror
  unset APT_CONFIG
  mirror=$(debian_mirror)
  mkdir -p "$state"/{lists/partial,cache}
  touch "$state/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$state/sources.list"
  cat >"$state/apt.conf" <<EOF
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "/nonexistent";
Dir::State::Lists "$state/lists";
Dir::State::status "$state/status";
Dir::Cache "$state/cache";
APT::Sandbox::User "root";
EOF
  export APT_CONFIG=$state/apt.conf
  apt-get update -q -o Acquire::Languages=none
}
