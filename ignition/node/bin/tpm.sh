# shellcheck shell=bash
# Proves this machine's TPM under release: tpm. It stores nothing in the TPM, and uses no password, not even an
# empty one: a TPM counts a power cut after that as a guess, and locks itself after a few.
# shellcheck disable=SC2154 # sourced after common.sh

keys=$run/tpm # what the TPM has made in this boot, which can take it a minute
prover=''

# A TPM that is reached without the kernel has room for only three keys, and nothing else frees it.
tpm() {
  local -x TPM2TOOLS_TCTI=${TPM2TOOLS_TCTI:-device:/dev/tpmrm0}
  timeout 300 tpm2 "$@" 2>"$keys/said"
  local code=$?
  ((code == 0)) || mv -f "$keys/said" "$keys/error"
  timeout 30 tpm2 flushcontext --transient-object &>/dev/null
  return "$code"
}

# print_lack prints why this machine can make no proof, if it can tell.
print_lack() {
  local properties
  if [[ -z ${TPM2TOOLS_TCTI-} && ! -e /dev/tpmrm0 ]]; then
    [[ -e /dev/tpm0 ]] && echo old-tpm || echo no-tpm
  elif ! type -P tpm2 >/dev/null; then
    echo no-tools
  elif ! properties=$(tpm getcap properties-variable); then
    echo failed
  elif [[ $properties =~ endorsementAuthSet:\ +1 ]]; then
    echo password
  elif [[ $properties =~ ehEnable:\ +0 ]]; then
    echo hierarchy-off
  fi
}

sha256() { digest_like ''; }

encoded() { base64 --wrap 0 -- "$keys/$1"; }

# add_ek KIND INDEX offers an endorsement key, if the TPM has that kind, with the certificate at the index.
add_ek() {
  tpm createek -G "$1" -c "$keys/$1.context" -u "$keys/$1.public" >/dev/null || return 0
  : >"$keys/certificate"
  [[ $indexes != *"$2"* ]] || tpm nvread -C "$2" -o "$keys/certificate" "$2"
  field ek "$1 $(encoded "$1.public") $(encoded certificate)" >"$keys/$1.ek"
}

make_keys() {
  [[ ! -s $keys/offer || ! -e $keys/rsa.ek ]] || return 0 # the usual pin may have failed only once
  local index indexes
  indexes=$(tpm getcap handles-nv-index) || return
  indexes=${indexes,,}
  : >"$keys/chain"
  for index in $indexes; do # Intel's firmware keeps its intermediates here
    [[ $index != 0x1c001?? ]] || tpm nvread -C "$index" "$index" >>"$keys/chain"
  done
  # tpm2_createak would leave out noda.
  tpm createprimary -C e -g sha256 -G ecc256:ecdsa-sha256:null -c "$keys/ak.context" \
    -a 'fixedtpm|fixedparent|sensitivedataorigin|userwithauth|noda|restricted|sign' >/dev/null &&
    tpm readpublic -c "$keys/ak.context" -o "$keys/ak.public" >/dev/null || return
  add_ek rsa 0x1c00002
  add_ek ecc 0x1c0000a
  # A TPM has the larger kinds only for the sake of their certificates.
  [[ $indexes != *0x1c00016* ]] || add_ek ecc384 0x1c00016
  [[ $indexes != *0x1c0001c* ]] || add_ek rsa3072 0x1c0001c
  cat "$keys"/{rsa,ecc,ecc384,rsa3072}.ek 2>/dev/null >"$keys/offer"
  [[ -s $keys/offer ]]
}

# open_challenge KIND has the TPM decrypt the challenge, in a session that meets the policy of that kind of key.
open_challenge() {
  local hash=sha256 session=$keys/session
  # The second branch of the larger kinds' policy, from the TCG's EK Credential Profile.
  local other=1gMs5h8vs8JA6zz2ozI37ytqFvQpPCK0VeJhz/0hetW0lHwtc+YwBe7S3Cs1k9Fl
  [[ $1 == @(rsa|ecc) ]] || hash=sha384
  tpm startauthsession --policy-session -g "$hash" -S "$session" || return
  tpm policysecret -S "$session" -c e -L "$keys/first" >/dev/null && {
    [[ $hash == sha256 ]] || { base64 -d <<<"$other" >"$keys/second" &&
      tpm policyor -S "$session" "$hash:$keys/first,$keys/second" >/dev/null; }
  } && tpm activatecredential -c "$keys/ak.context" -C "$keys/$1.context" -P "session:$session" \
    -i "$keys/challenge" -o "$keys/secret" >/dev/null
  local code=$?
  tpm flushcontext "$session"
  return "$code"
}

# The secret never leaves the machine. The TPM signs it together with this node's own key and the one authority
# that it trusts, so a host that passes a challenge on cannot use the answer.
quote() {
  local credential
  recall credential "$state/credential"
  local bound=("$(sha256 <"$keys/secret")" "$(printf %s "${credential#*Bearer }" | sha256)" "$(sha256 <"$home/ca.crt")")
  rm "$keys/secret"
  tpm quote -c "$keys/ak.context" -g sha256 -l sha256:0 -m "$keys/quote" -s "$keys/signature" \
    -q "$(printf '%s\n' 'pilotlight proof' "${bound[@]}" | sha256)" >/dev/null
}

# send_to ROUTE ANSWER sends the fields on standard input, after those that say which machine this is.
send_to() {
  { field query "${config[query]-}" && field attempt "${config[attempt]-}" && cat; } >"$keys/request"
  call "$1" "$2" --header "@$state/credential" --data-binary "@$keys/request"
}

print_keys() {
  cat "$keys/$1"
  field ak "$(encoded ak.public)"
  field chain "$(encoded chain)"
}

# give_up LACK ANSWER tells the server, and starts afresh next time, as the TPM may be cleared meanwhile.
give_up() {
  local line error=''
  [[ $1 != failed || ! -e $keys/error ]] || while IFS= read -r line; do
    [[ -n $error || $line != 'ERROR: '* ]] || error=${line#ERROR: }
  done <"$keys/error"
  send_to challenge "$2" < <(field lacks "$1" && field detail "$error")
  rm -rf "$keys"
  return 1
}

# prove ANSWER succeeds once the server has accepted the TPM. It sets $status, as call does.
prove() {
  local lack
  local -A challenge
  mkdir -p "$keys"
  lack=$(print_lack)
  [[ -z $lack ]] && make_keys || give_up "${lack:-failed}" "$1" || return
  send_to challenge "$1" < <(print_keys offer)
  [[ $status == 200 ]] || return
  read_fields challenge "$1"
  [[ ${challenge[kind]-} == @(rsa|ecc|ecc384|rsa3072) ]] &&
    base64 -d <<<"${challenge[challenge]-}" >"$keys/challenge" &&
    open_challenge "${challenge[kind]}" && quote || give_up failed "$1" || return
  send_to proof "$1" < <(
    print_keys "${challenge[kind]}.ek"
    field expires "${challenge[expires]-}"
    field authority "$(base64 --wrap 0 "$home/ca.crt")"
    field quote "$(encoded quote)"
    field signature "$(encoded signature)"
  )
  [[ $status == 204 ]]
}

# follow_proof proves the TPM of a node that has enrolled, if the server asks. It does so beside the reports.
follow_proof() {
  [[ -n ${answer[prove]-} ]] && ! kill -0 "$prover" 2>/dev/null || return 0
  { prove "$run/proof" || sleep 10; } &
  prover=$!
}
