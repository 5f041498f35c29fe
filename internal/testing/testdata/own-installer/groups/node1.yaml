# The installed system's group. The installer selects it by adding os=installed when it asks for the config to install.
selector: {mac: "52:54:00:a1:9c:21", os: installed}
profile: flatcar
metadata:
  hostname: node1
  ssh_keys: [ssh-ed25519 REPLACE-WITH-YOUR-PUBLIC-KEY]
bundles: [node1-secrets]
