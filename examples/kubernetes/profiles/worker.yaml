ignition_id: node.yaml
bundles: [kubernetes, worker]
