$schema: https://azuremlschemas.azureedge.net/latest/modelBatchDeployment.schema.json
name: vlscore
endpoint_name: vlscore-batch
type: model
model:
  path: ../model
code_configuration:
  code: ..
  scoring_script: batch_score.py
environment:
  image: mcr.microsoft.com/azureml/openmpi4.1.0-ubuntu22.04
  conda_file: conda.yaml
compute: azureml:vlscore-cluster
resources:
  instance_count: 4
settings:
  max_concurrency_per_instance: 1 # one copy of the model, on every core
  mini_batch_size: 16
  output_action: append_row
  output_file_name: results.jsonl
  retry_settings:
    max_retries: 2
    timeout: 7200 # seconds for a mini-batch
  error_threshold: 0 # a bad file gets a row too, so a missing row must fail the job
  logging_level: info
  environment_variables:
    VLSCORE_BATCH_REQUEST: batch/request.json
    HF_HUB_OFFLINE: "1"
