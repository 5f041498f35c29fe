# shellcheck shell=bash
# Lists what the machine is made of. The server reads the list, and chooses any disk.

fact() { field hardware "$*"; }

# print_disks SYS DEV prints a line for each disk that is a device, or nothing if lsblk fails.
print_disks() {
  local listed line name link links usb
  listed=$(timeout 20 lsblk --nodeps --bytes --pairs --output NAME,TYPE,SIZE,ROTA,RM,RO,TRAN,MODEL,SERIAL,WWN) || return 0
  while IFS= read -r line; do
    name=${line#NAME=\"} && name=${name%%\"*}
    [[ -e $1/block/${name//\//!}/device ]] || continue
    links='' usb=0
    for link in "$2"/disk/by-{id,path}/*; do
      [[ ! $link -ef $2/$name ]] || links+=" /dev${link#"$2"}"
    done
    [[ $(realpath "$1/block/${name//\//!}") != */usb[0-9]* ]] || usb=1
    fact "disk $line USB=\"$usb\" LINKS=\"$links\""
  done <<<"$listed"
}

print_nics() {
  local nic mac speed driver
  for nic in "$1"/class/net/*; do
    [[ -e $nic/device && ! -e $nic/device/physfn ]] || continue # not a virtual function either
    recall mac "$nic/address"
    recall speed "$nic/speed" 2>/dev/null # which cannot be read without a link
    driver=$(readlink "$nic/device/driver")
    fact "nic NAME=\"${nic##*/}\" MAC=\"$mac\" DRIVER=\"${driver##*/}\" SPEED=\"$speed\""
  done
}

print_processors() {
  local name value model='' threads=0
  local -A sockets=()
  while IFS=: read -r name value; do
    case $name in
      processor[$'\t ']*) threads=$((threads + 1)) ;;
      'model name'*) model=$value ;;
      'physical id'*) sockets[$value]=1 ;;
    esac
  done <<<"$(<"$1/cpuinfo")"
  fact processor "$model"
  fact processors "${#sockets[@]}"
  fact threads "$threads"
}

# print_hardware SYS DEV PROC
print_hardware() {
  local pair value
  for pair in maker=sys_vendor model=product_name serial=product_serial firmware=bios_version; do
    recall value "$1/class/dmi/id/${pair#*=}" 2>/dev/null
    fact "${pair%=*}" "$value"
  done
  read -r _ value _ <"$3/meminfo"
  fact memory_kib "$value"
  print_processors "$3"
  print_nics "$1"
  print_disks "$1" "$2"
}
