for_each: sheets/machines.csv
id: "{{.hostname}}"
selector: {mac: "{{.mac_address}}"}
address: "{{.ip_address}}"
bmc: "{{.hostname}}"
profile: flatcar
bootstrap: cluster
metadata:
  hostname: "{{.hostname}}"
  ssh_keys: [ssh-ed25519 REPLACE-WITH-YOUR-PUBLIC-KEY]
