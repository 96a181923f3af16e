# A cluster on AWS for `harness sweep`. docs/aws.md goes from an empty account to the report.
# Replace the three FILL_IN values, then run `harness cluster check` and `ray up` in this folder.
# Ray gives an omitted key a default that is often unsafe or costly, so each is spelled out.

cluster_name: gaze-harness

# `ray up` copies ~/.ray/auth_token, made if need be, to the head, which copies it to each worker.
auth_mode: token

max_workers: 12
upscaling_speed: 1.0
# About as long as a new worker takes to install, so a short lull costs less than a new launch.
idle_timeout_minutes: 5

provider:
  type: aws
  region: FILL_IN_REGION  # such as us-east-1
  # A stopped node keeps its disk, which is billed.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head

available_node_types:
  # It runs the driver and writes the report, so it is on demand and takes no trials.
  head:
    resources: {CPU: 0, GPU: 0}
    min_workers: 0
    max_workers: 0
    node_config:
      <<: &every_node
        ImageId: FILL_IN_IMAGE  # Deep Learning Base AMI, Ubuntu 24.04
        # A group that Ray makes itself always opens SSH to the world, whatever rules it is given.
        SecurityGroupIds: [FILL_IN_SECURITY_GROUP]
        MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 1}
        InstanceInitiatedShutdownBehavior: terminate
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      InstanceType: m6i.xlarge  # 4 CPUs, 16 GB
      IamInstanceProfile: {Name: gaze-harness-head}

  # Fine-tunes and scanpath generators, up to four to a card. `ray up` adds the node's memory and
  # the card's name to `resources`, and a sweep schedules by both.
  gpu:
    resources: {CPU: 8, GPU: 1}
    min_workers: 0
    max_workers: 8
    node_config:
      <<: *every_node
      InstanceType: g6.2xlarge  # one L4 with 24 GB, 8 CPUs, 32 GB
      IamInstanceProfile: {Name: gaze-harness-worker}
      InstanceMarketOptions: {MarketType: spot}
      # Only the head ends workers. So that none outlives a lost head, each waits half an hour for
      # Ray to be installed, and from then on ends its instance once Ray has gone.
      UserData: &watchdog |
        #!/bin/sh
        setsid --fork sh -c 'sleep 1200; while sleep 600 && pgrep -x raylet; do :; done
          shutdown -h now' < /dev/null > /dev/null 2>&1

  # Taggers. They ask for `cpu_runs`, which keeps them off the GPU nodes.
  cpu:
    resources: {CPU: 16, GPU: 0, cpu_runs: 16}
    min_workers: 0
    max_workers: 4
    node_config:
      <<: *every_node
      InstanceType: m6i.4xlarge  # 16 CPUs, 64 GB
      IamInstanceProfile: {Name: gaze-harness-worker}
      InstanceMarketOptions: {MarketType: spot}
      UserData: *watchdog

# Every node gets these, so they name what the wheel is built from and never the whole clone.
file_mounts:
  ~/gaze-harness/pyproject.toml: pyproject.toml
  ~/gaze-harness/constraints.txt: constraints.txt
  ~/gaze-harness/README.md: README.md
  ~/gaze-harness/harness: harness
  ~/gaze-harness/analysis: analysis
  ~/gaze-harness/reports: reports
  ~/gaze-harness/search_spaces: search_spaces
rsync_exclude: [__pycache__]

setup_commands:
  # By its path: on a second `ray up`, python3 is the venv's, which has no pip.
  - /usr/bin/python3 -m pip install --quiet --upgrade --target ~/uv uv==0.14.1
  # Ray refuses a node whose Python differs from the head's, even in the last number.
  - ~/uv/bin/uv venv --allow-existing --python 3.14.11 ~/venv
  - >-
    cd ~/gaze-harness && ~/uv/bin/uv pip install --python ~/venv --compile-bytecode
    --constraint constraints.txt --reinstall-package gaze-harness
    ray==2.61.0 torch==2.16.0 '.[aws]'
  # Ray reads ~/.bashrc before each command, as do `ray exec` and `ray attach`.
  - >-
    echo 'export PATH=$HOME/venv/bin:$PATH RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0'
    > ~/harness.env
  - grep -q harness.env ~/.bashrc || echo '. ~/harness.env' >> ~/.bashrc

head_setup_commands:
  - echo 'export HARNESS_ADDRESS=auto' >> ~/harness.env

worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  # `ray up` exports RAY_enable_autoscaler_v2=1 before this line, so only this line can undo it.
  - >-
    ulimit -n 65536;
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml
    --include-dashboard=false --dashboard-host=127.0.0.1 --disable-usage-stats

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    RAY_enable_autoscaler_v2=0 ray start --address=$RAY_HEAD_IP:6379
