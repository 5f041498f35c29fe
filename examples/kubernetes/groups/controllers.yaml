for_each: sheets/machines.csv
where: {role: controller}
id: "{{.name}}"
selector: {mac: "{{.mac}}"}
profile: node
bundles: [controller-tools, controller]
bootstrap: control-plane
metadata: {hostname: "{{.name}}"}
