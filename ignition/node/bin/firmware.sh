# shellcheck shell=bash
# An installed system may have put itself first in the firmware's boot order, as shim does.
# The machine would then never hear of a reprovision.

# network_entry MAC prints the number of the entry that boots from the network, given the output of
# efibootmgr --verbose. It prefers the NIC of that address. Some firmware names no address.
network_entry() {
  local list wanted number order nl=$'\n'
  list=$(cat)
  [[ $list =~ BootOrder:\ ([0-9A-F,]+) ]] || return
  IFS=, read -r -a order <<<"${BASH_REMATCH[1]}"
  for wanted in "mac\\(${1//:/}.*ipv4" "mac\\(${1//:/}" 'pxe|ipv4|network'; do
    for number in "${order[@]}"; do
      if [[ $nl$list =~ ${nl}Boot$number\*\ ([^$nl]*) && ${BASH_REMATCH[1],,} =~ $wanted ]]; then
        printf '%s\n' "$number"
        return
      fi
    done
  done
  return 1
}

# boot_network_next has the next boot, and no later one, begin on the network. It
# writes once in a boot, as the firmware's memory wears out.
boot_network_next() {
  local entry
  # shellcheck disable=SC2154 # common.sh sets it
  [[ -d /sys/firmware/efi && ! -e $run/boot-next ]] || return 0
  : >"$run/boot-next"
  if entry=$(efibootmgr --verbose | network_entry "$1") && efibootmgr --quiet --bootnext "$entry"; then
    say "its next boot is from the network, by the firmware's entry $entry"
  else
    say "cannot have its next boot begin on the network; choose that in the firmware's menu"
  fi
}
