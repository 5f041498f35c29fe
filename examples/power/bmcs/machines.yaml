# The sheet has passwords. Before it goes into git, encrypt it with age, and name sheets/machines.csv.age here.
for_each: sheets/machines.csv
id: "{{.hostname}}"
url: "redfish://{{.bmc_address}}"
username: "{{.bmc_user}}"
password: "{{.bmc_password}}"
