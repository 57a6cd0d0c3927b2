# Ray's launcher on AWS. Replace ACCOUNT and SECURITY_GROUP: docs/clusters.md says how.
cluster_name: senti-ray
max_workers: 36
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: ACCOUNT.dkr.ecr.us-west-2.amazonaws.com/senti-ray:0.1.0
  container_name: ray
  run_options: [--ulimit nofile=65536:65536, --env RAY_AUTH_MODE=token, --env RAY_USAGE_STATS_ENABLED=0]

initialization_commands:  # on each machine, before it pulls the image
  - >-
    aws ecr get-login-password --region us-west-2 |
    docker login --username AWS --password-stdin ACCOUNT.dkr.ecr.us-west-2.amazonaws.com

auth_mode: token  # `ray up` sends this machine's token to every node

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config: &machine
      InstanceType: m7a.xlarge
      IamInstanceProfile: {Name: senti-ray-head}
      SecurityGroupIds: [SECURITY_GROUP]  # without, the launcher opens SSH to the world
      # It has Docker, the AWS CLI and a current NVIDIA driver. The launcher's default has CUDA 11.
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 140, VolumeType: gp3, Encrypted: true}}
  cpu:
    min_workers: 0
    max_workers: 32
    resources: {CPU: 32}
    node_config:
      <<: *machine
      InstanceType: c7a.8xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: senti-ray-worker}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16, GPU: 1}
    docker:
      worker_image: ACCOUNT.dkr.ecr.us-west-2.amazonaws.com/senti-ray:0.1.0-cuda
      worker_run_options: [--gpus all]
    node_config:
      <<: *machine
      InstanceType: g6.4xlarge
      IamInstanceProfile: {Name: senti-ray-worker}

# The image has everything. Left out, these would install a nightly Ray.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
