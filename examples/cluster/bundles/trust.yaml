# What every machine needs.
files:
  - {path: /etc/cluster/ca.crt, source: pki/ca.txt}
