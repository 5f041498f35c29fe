#!/bin/sh
# As Flatcar does, this shows all of Ignition's log, and reboots after five minutes.
{
  journalctl --no-pager --identifier ignition --output cat
  journalctl --no-pager --unit "lab-*" --lines 20 --output cat
  echo 'LAB: emergency'
} >/dev/console
sleep 300
systemctl reboot --force
