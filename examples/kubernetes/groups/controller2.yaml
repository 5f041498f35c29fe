selector: {mac: "52:54:00:a1:9c:22", os: installed}
profile: controller
bootstrap: control-plane
metadata: {hostname: controller2}
