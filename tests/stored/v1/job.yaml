# The job as guagua resolved it. To run it again: guagua run job.yaml
version: 1
program: nn
iterations: 5
seed: 42
output: output
input:
  paths:
  - customers.csv
  test_paths: []
  validation_paths: []
  format: auto
  encoding: utf-8
  multiline: false
  date_order: auto
  separator: auto
  decimal: auto
  header: auto
  width: null
  label: churn
  positive: null
  classes: []
  label_map: {}
  ignore: []
  features: []
  categorical: []
  max_categories: 100
  weight: null
  split_by: null
  where: null
  sample: null
  missing:
  - NA
  - N/A
  - '#N/A'
  - NaN
  - 'null'
  - None
  - \N
  - '?'
  gaps: fill
  bad_rows: fail
  test_fraction: 0.2
  validation_fraction: null
  standardize: true
  shard_bytes: null
  combine_files: true
  record_scale: 1
model:
  hidden:
  - 3
  activation: relu
  task: auto
  loss: auto
  flat_spot: 0.0
  l1: 0.0
  l2: null
  dropout: 0.0
  initializer: auto
  init: null
  k: 8
  dtype: float32
update:
  strategy: gradient
  rule: auto
  rate: null
  summed: false
  decay: 1.0
  momentum: null
  batch_fraction: 1.0
  clip_value: []
  clip_norm: null
  processors: []
local:
  replicas: null
  epochs: null
  steps: null
  batch_size: 256
  outer_rate: 0.7
  outer_momentum: 0.9
stop:
  patience: null
  tolerance: null
  metric: null
  seconds: null
interceptors:
  master: []
  worker: []
memory:
  fraction: 0.5
  limit: null
  spill_dir: null
cache:
  enabled: true
  dir: null
  limit: 10737418240
cluster:
  workers: null
  threads: null
  launcher: local
  address: null
  host: null
  memory: null
  queue: null
  ship: auto
  staging: null
  start_timeout: 60.0
  timeout: 15.0
  balance: true
  min_ratio: 1.0
  round_timeout: 5.0
  metrics_port: null
checkpoint:
  every: null
params: {}
