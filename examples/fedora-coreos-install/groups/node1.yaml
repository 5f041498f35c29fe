selector: {mac: "52:54:00:a1:9c:31"}
profile: fedora-coreos
metadata:
  hostname: node1
  ssh_keys: [ssh-ed25519 REPLACE-WITH-YOUR-PUBLIC-KEY]
bundles: [node1-secrets]
