# serve deploy serve/config.yaml
# Every node needs Python 3.14 with senti-ray, the model at this path, and the variables that
# docs/serving.md lists, including SENTI_RAY_TOKEN and RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH.
# Without those two, no replica starts on this host.
http_options:
  host: 0.0.0.0
  port: 8000
applications:
  - name: senti-ray
    import_path: senti_ray.serving.deployment:build
    route_prefix: /
    args:
      model: /shared/runs/best  # change this and deploy again to swap models
      jobs_roots: []  # directories or URIs under which bulk jobs may read and write
      max_replicas: 8
      gpu_share: 0
