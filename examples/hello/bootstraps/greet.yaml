# Runs once the machine has confirmed its files: at each boot, as it keeps nothing.
members: 1
runs: each
command: /opt/hello/greet
ready: test -s /run/greeted
