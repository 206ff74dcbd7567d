# A lab's Ray cluster:  ray up cluster.yaml
# Replace the addresses and the user, and see docs/cluster.md for what must be in place first.
cluster_name: qubitune

provider:
  type: local
  # The head is the computer that is wired to the instruments.
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11]

auth:
  ssh_user: lab

min_workers: 1
max_workers: 1

# Anyone who reaches Ray's ports can run code, so every node demands this token.
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

# The same release of qubitune must already be installed on every node.
setup_commands:
  - chmod 600 ~/.ray/auth_token
  - qubitune --help > /dev/null

head_start_ray_commands:
  - ray stop
  - >-
    RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
    OPENBLAS_NUM_THREADS=1
    ray start --head --port=6380 --node-ip-address=192.0.2.10 --dashboard-host=127.0.0.1
    --resources='{"fridge": 1}' --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
    OPENBLAS_NUM_THREADS=1
    ray start --address=$RAY_HEAD_IP:6380
