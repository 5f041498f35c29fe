ignition_id: node.yaml
bundles: [kubernetes, controller-tools, controller]
