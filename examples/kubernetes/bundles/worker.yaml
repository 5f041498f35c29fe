# A worker waits until a controller has made this, and gets a new one if it is too old.
files:
  - {path: /etc/kubernetes/join, output: control-plane/join-command}
