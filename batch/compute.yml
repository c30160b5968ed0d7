$schema: https://azuremlschemas.azureedge.net/latest/amlCompute.schema.json
name: vlscore-cluster
type: amlcompute
size: Standard_F8s_v2
min_instances: 0
max_instances: 4
