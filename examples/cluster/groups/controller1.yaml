selector: {mac: "52:54:00:a1:9c:01"}
profile: controller
metadata: {hostname: controller1}
bundles: [controller1-certs]
bootstrap: control-plane
