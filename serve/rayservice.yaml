# The service account senti-ray must exist, and have access to the bucket.
# kubectl create secret generic senti-ray --from-literal=token=...
# kubectl apply -f serve/rayservice.yaml
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: senti-ray
spec:
  serveConfigV2: |
    http_options:
      host: 0.0.0.0
      port: 8000
    applications:
      - name: senti-ray
        import_path: senti_ray.serving.deployment:build
        route_prefix: /
        args:
          model: s3://your-bucket/runs/best
          max_replicas: 32
  rayClusterConfig:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          serviceAccountName: senti-ray
          containers:
            - &container
              name: ray
              image: your-registry/senti-ray:0.1.0  # from the Dockerfile
              resources:
                requests: {cpu: 4, memory: 8Gi}
                limits: {cpu: 4, memory: 8Gi}
              env:
                - name: SENTI_RAY_TOKEN
                  valueFrom:
                    secretKeyRef: {name: senti-ray, key: token}
                - {name: RAY_SERVE_ENABLE_HA_PROXY, value: "1"}
                - {name: RAY_SERVE_THROUGHPUT_OPTIMIZED, value: "1"}
                - name: RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH
                  value: senti_ray.serving.guards.proxy_middleware
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: senti-ray
            containers:
              - *container
