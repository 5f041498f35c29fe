# shellcheck shell=bash
# Finds the systems on a machine's disks. It reads the partition tables themselves, since udev
# may not have finished, and hides the partitions of a RAID or multipath member.

# bytes DEVICE OFFSET COUNT prints those bytes in hexadecimal, 16 to a line.
bytes() (
  set -o pipefail
  od --address-radix n --format x1 --output-duplicates --skip-bytes "$2" --read-bytes "$3" "$1" | tr -d ' '
)

# number HEX prints the value of a little-endian field.
number() {
  local i reversed=
  for ((i = 0; i < ${#1}; i += 2)); do reversed=${1:i:2}$reversed; done
  printf '%s' "$((16#$reversed))"
}

# in_gpt DEVICE SECTOR_SIZE prints what a GPT has to boot from. It fails if the disk cannot be read.
in_gpt() {
  local header table count size i entry
  header=$(bytes "$1" "$2" 92) || return
  header=${header//$'\n'/}
  [[ $header == 4546492050415254* ]] || return 0 # "EFI PART"
  count=$(number "${header:160:8}") size=$(number "${header:168:8}")
  ((size >= 128 && count <= 1048576 / size)) || return
  table=$(bytes "$1" "$(($(number "${header:144:16}") * $2))" $((count * size))) || return
  table=${table//$'\n'/}
  for ((i = 0; i < ${#table}; i += 2 * size)); do
    entry=${table:i:112}
    case ${entry:0:32} in
      00000000000000000000000000000000) ;;
      28732ac11ff8d211ba4b00a0c93ec93b) echo 'an EFI system partition' && return ;;
      4861682149646f6e744e656564454649) echo 'a BIOS boot partition' && return ;;
      *) ((16#${entry:96:2} & 4)) && echo 'an active partition' && return ;;
    esac
  done
  return 0
}

# in_mbr DEVICE does the same for an MBR.
in_mbr() {
  local table entry
  table=$(bytes "$1" 446 66) || return
  [[ $table == *$'\n'55aa ]] || return 0
  for entry in ${table%55aa}; do
    [[ ${entry:8:2} != ef ]] || { echo 'an EFI system partition' && return; }
    [[ ${entry:0:2} != 80 || ${entry:8:2} == 00 ]] || { echo 'an active partition' && return; }
  done
}

# system_on DEVICE prints the evidence that it has a system, if any.
system_on() {
  local sign
  sign=$(in_gpt "$1" 512 && in_gpt "$1" 4096 && in_mbr "$1") || sign='a partition table that cannot be read'
  printf '%s' "${sign%%$'\n'*}"
}

# is_boot_media DEVICE succeeds for Pilotlight's own image. An install over it may leave the label, but not the MBR.
is_boot_media() {
  local table
  table=$(bytes "$1" 446 64) || return
  [[ ${table//$'\n'/} =~ ^80feffffeffeffff.{16}0{96}$ && $(bytes "$1" 32808 10) == 50494c4f544c49474854 ]] # PILOTLIGHT
}

# fixed_disks SYS DEV prints the size and the device of each disk, without optical drives,
# USB sticks and boot media. A bay for hot swapping may say that it is removable too, so that alone does not count.
fixed_disks() {
  local disk name
  for disk in "$1"/block/*; do
    name=${disk##*/}
    [[ -e $disk/device && $name != @(sr|fd)[0-9]* ]] || continue
    [[ -e $2/${name//!//} ]] || continue     # one path to an NVMe disk has no node of its own
    (($(<"$disk/size") > 16)) || continue # an empty card reader
    [[ $(<"$disk/removable") == 0 || $(realpath "$disk") != */usb[0-9]* ]] || continue
    ! is_boot_media "$2/${name//!//}" 2>/dev/null || continue # some sticks say that they are fixed
    printf '%s %s\n' "$(<"$disk/size")" "$2/${name//!//}"
  done
}

# survey SYS DEV sets $found to a line that names the systems, and $disks to one that tells this
# set of disks from another. That has their sizes, as their names may change between boots.
survey() {
  local size device sign
  found='' disks=''
  while read -r -u 3 size device; do
    disks+="${disks:+ }$size"
    sign=$(system_on "$device")
    [[ -z $sign ]] || found+="${found:+, }$sign on $device"
  done 3< <(fixed_disks "$1" "$2" | sort -n)
}
