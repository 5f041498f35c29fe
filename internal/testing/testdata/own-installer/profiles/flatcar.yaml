# It boots from its disk, so it needs no kernel.
ignition_id: flatcar.yaml
