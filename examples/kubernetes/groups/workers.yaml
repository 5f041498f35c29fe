for_each: sheets/machines.csv
where: {role: worker}
id: "{{.name}}"
selector: {mac: "{{.mac}}"}
profile: node
bundles: [worker]
bootstrap: workers
metadata: {hostname: "{{.name}}"}
