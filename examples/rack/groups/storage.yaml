# This model has two small NVMe disks for the system, and twelve large disks for data.
for_each: sheets/rack1.csv
where: {model: Example S200}
id: "{{.hostname}}"
selector: {mac: "{{.mac_address}}"}
profile: flatcar
disk: {transport: nvme, max_size: 960GB, pick: smallest}
bootstrap: cluster
metadata: {hostname: "{{.hostname}}", role: storage, rack_unit: "{{.rack_unit}}"}
