# This runs when the machine has confirmed its files. The machine has no disk, so it runs at every boot.
members: 1
runs: each
command: /opt/hello/greet
ready: test -s /run/greeted
