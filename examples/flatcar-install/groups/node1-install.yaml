# What the machine boots until it is installed.
selector: {mac: "52:54:00:a1:9c:21"}
profile: flatcar-install
metadata:
  install_disk: /dev/sda # all that is on it is lost
  channel: stable
