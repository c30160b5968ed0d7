$schema: https://azuremlschemas.azureedge.net/latest/managedOnlineEndpoint.schema.json
name: vlscore # must be unique in the region: `make deploy ENDPOINT=...` overrides it
auth_mode: key
