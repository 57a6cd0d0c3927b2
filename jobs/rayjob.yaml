# The service account senti-ray must exist, and have access to the bucket.
# kubectl apply -f jobs/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: senti-ray-score
spec:
  entrypoint: >-
    python /opt/senti-ray/jobs/score.py s3://your-bucket/runs/best s3://your-bucket/reviews
    --output s3://your-bucket/scores
  backoffLimit: 3  # each try scores only what is left
  activeDeadlineSeconds: 14400
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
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
                requests: {cpu: 8, memory: 16Gi}
                limits: {cpu: 8, memory: 16Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 32
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: senti-ray
            containers:
              - *container
