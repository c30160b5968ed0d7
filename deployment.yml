$schema: https://azuremlschemas.azureedge.net/latest/managedOnlineDeployment.schema.json
name: blue
endpoint_name: vlscore
model:
  path: model # `vlscore download` fills it; a LoRA folder may lie beside the base
code_configuration:
  code: .
  scoring_script: score.py
environment:
  image: mcr.microsoft.com/azureml/openmpi4.1.0-ubuntu22.04
  conda_file: conda.yaml
instance_type: Standard_D8as_v4
instance_count: 1
request_settings:
  request_timeout_ms: 180000 # Azure's most; our own deadline comes 10 s sooner
  # Azure lets in twice this many for each instance, in all, and then answers 429. See docs/azure.md.
  max_concurrent_requests_per_instance: 2
liveness_probe:
  initial_delay: 60
  period: 20
  timeout: 10
  failure_threshold: 30
readiness_probe:
  initial_delay: 30
  period: 10
  timeout: 10
  failure_threshold: 60
app_insights_enabled: false
environment_variables:
  GUNICORN_CMD_ARGS: "--threads 16 --graceful-timeout 180"
  WORKER_COUNT: "1" # each worker would load its own copy of the model
  WORKER_TIMEOUT: "900"
  APP_INSIGHTS_LOG_RESPONSE_ENABLED: "false"
  HF_HUB_OFFLINE: "1"
  # VLSCORE_BLOB_ACCOUNTS: "myaccount" # lets requests name its blobs: see docs/storage.md
