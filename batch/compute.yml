$schema: https://azuremlschemas.azureedge.net/latest/amlCompute.schema.json
name: vlscore-cluster
type: amlcompute
size: Standard_D8ds_v4
min_instances: 0
max_instances: 4
identity:
  type: system_assigned # for a datastore that holds no credential
