selector: {mac: "52:54:00:a1:9c:02"}
profile: controller
metadata: {hostname: controller2}
bundles: [controller2-certs]
bootstrap: control-plane
