selector: {mac: "52:54:00:a1:9c:21"}
profile: flatcar-install
metadata: {install_disk: /dev/sda, channel: stable} # this disk is erased
