# Boot media takes its netmask, router and DNS from here. DHCP is served only with serve --dhcp.
cidr: 10.77.0.0/24
router: 10.77.0.1
dns: [10.77.0.1]
