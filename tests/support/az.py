"""A stand-in for the Azure CLI. It keeps one endpoint, its deployments and every call in az.json.

It refuses what Azure is reported to refuse, in Azure's words. `failing` names a command that fails.
"""

import json
import sys
from pathlib import Path

FILE = Path("az.json")
GROUP = "/subscriptions/1/resourceGroups/Ours"
state = json.loads(FILE.read_text())
words = [word for word in sys.argv[1:] if word != "--yes"]
first_option = next(at for at, word in enumerate(words) if word.startswith("--"))
command = " ".join(words[first_option - 2 : first_option])
options = dict(zip(words[first_option::2], words[first_option + 1 :: 2], strict=True))
name = options.get("--name", "").lower()
endpoint, deployments = state["endpoint"], state["deployments"]
endpoint_name = state.get("endpoint_name", "vlscore")
fails = state.get("failing") == command
outcome = "Failed" if fails else "Succeeded"


def require(condition, message):
    if not condition:
        sys.exit(message)


def deployment_id(name):
    return f"{GROUP}/onlineEndpoints/{endpoint_name}/deployments/{name}"


def endpoint_command(verb):
    if verb == "list":
        return [{"name": endpoint_name}] if endpoint else []
    if verb == "create":
        require(not endpoint, "An endpoint with this name already exists.")
        state.update(endpoint_name=name, endpoint={"provisioning_state": outcome, "traffic": {}})
        return None
    require(endpoint and name == endpoint_name, "Endpoint does not exist.")
    if verb == "delete":
        state.update(endpoint=None, deployments={})
    elif verb == "update":
        shares = dict(pair.split("=") for pair in options.get("--traffic", "").split())
        endpoint["traffic"] |= {key: int(share) for key, share in shares.items()}
        endpoint["provisioning_state"] = outcome
    elif verb == "invoke":
        require(options["--deployment-name"] in deployments, "Deployment name not found.")
        return {"result": "48213"}
    return endpoint | {"name": name}


def deployment_command(verb):
    if verb == "list":
        return [
            {"name": key, "id": deployment_id(key), **each} for key, each in deployments.items()
        ]
    require(endpoint["provisioning_state"] == "Succeeded", "Please recreate the endpoint.")
    require((name in deployments) != (verb == "create"), f"Cannot {verb} {name}.")
    if verb == "delete":
        require(not endpoint["traffic"].pop(name, 0), "It has a non-zero traffic weight.")
        return deployments.pop(name)
    if verb == "update" and deployments[name]["provisioning_state"] == "Failed":
        require(deployments[name].get("has_started"), "It is in an unrecoverable state.")
    count = int(options.get("--set", "instance_count=1").removeprefix("instance_count="))
    deployments[name] = {"provisioning_state": outcome, "instance_count": count}
    endpoint["traffic"].setdefault(name, 0)
    return None


def answer():
    extensions = state.get("extensions", ["ml"])
    require(words[0] != "ml" or "ml" in extensions, "Do you want to install it now? (Y/n)")
    require("delete" not in command or "--yes" in sys.argv, "Are you sure? (y/n)")
    match command.split():
        case "extension", "list":
            return [{"name": each} for each in extensions]
        case "provider", "show":
            registered = state.get("providers", {}).get(options["--namespace"], "Registered")
            return {"registrationState": registered}
        case "autoscale", "list":
            require(options["--resource-group"] == "Ours", "ResourceGroupNotFound")
            return [
                {"targetResourceUri": deployment_id(key).lower(), "enabled": enabled}
                for key, enabled in state.get("autoscale", {}).items()
            ]
        case "online-endpoint", verb:
            return endpoint_command(verb)
        case "online-deployment", verb:
            return deployment_command(verb)
    sys.exit(f"'{command}' is misspelled or not recognized by the system.")


state["calls"].append(" ".join(sys.argv[1:]).removeprefix("ml "))
try:
    result = answer()
    require(not fails, "Azure's own reason")
    print(json.dumps(result))
finally:
    FILE.write_text(json.dumps(state))
