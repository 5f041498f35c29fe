selector: {mac: "52:54:00:a1:9c:21"}
profile: flatcar
metadata:
  hostname: node1
  ssh_keys: [ssh-ed25519 REPLACE-WITH-YOUR-PUBLIC-KEY]
bundles: [node1-secrets]
