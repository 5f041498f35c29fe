# Once all three controllers have proved their files, one of them runs the unit.
members: 3
runs: once
unit: bootstrap.service
# Each controller repeats this until it passes. For Kubernetes: kubectl get --raw /readyz
ready: systemctl is-active control-plane.service
