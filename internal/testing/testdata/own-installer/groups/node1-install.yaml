# The installer's group. The machine's firmware sends no os label, so it boots this one until it is installed.
selector: {mac: "52:54:00:a1:9c:21"}
profile: flatcar-install
metadata:
  install_disk: /dev/sda # this disk is erased
  channel: stable
  # version: "4230.2.0" # by default, the channel's current one
  # mirror: http://10.77.0.2:8080/assets/flatcar # has current/version.txt, and the image in that version's folder
