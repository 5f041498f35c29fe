# This model has one SATA disk for the system, and two NVMe disks for data.
for_each: sheets/rack1.csv
where: {model: Example C100}
id: "{{.hostname}}"
selector: {mac: "{{.mac_address}}"}
profile: flatcar
disk: {transport: sata}
bootstrap: cluster
metadata: {hostname: "{{.hostname}}", role: compute, rack_unit: "{{.rack_unit}}"}
