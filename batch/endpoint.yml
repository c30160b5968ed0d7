$schema: https://azuremlschemas.azureedge.net/latest/batchEndpoint.schema.json
name: vlscore-batch
auth_mode: aad_token
