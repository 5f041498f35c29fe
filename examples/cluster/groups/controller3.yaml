selector: {mac: "52:54:00:a1:9c:03"}
profile: controller
metadata: {hostname: controller3}
bundles: [controller3-certs]
bootstrap: control-plane
