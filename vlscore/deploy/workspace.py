"""What Azure holds now: the endpoint, its deployment, their autoscale and the providers."""

import sys
from dataclasses import dataclass
from typing import Any

from processing.errors import StartupError

from . import az

# An endpoint needs these, and Azure's error for a missing one calls it "[N/A]".
_PROVIDERS = ("Microsoft.PolicyInsights", "Microsoft.Cdn")
_BUSY = {"creating", "updating", "scaling", "deleting"}
_FAILED = {"failed", "canceled"}


@dataclass(frozen=True)
class ExistingDeployment:
    id: str
    failed: bool
    instance_count: int


@dataclass(frozen=True)
class ExistingEndpoint:
    failed: bool
    has_deployments: bool
    serving: frozenset[str]  # the deployments that have a share of the traffic
    mirrored: frozenset[str]  # and those that get a copy of some
    deployment: ExistingDeployment | None  # the one that is being deployed

    @property
    def was_never_created(self) -> bool:
        """Whether it is the empty shell that a failed `create` leaves, which Azure cannot mend."""
        return self.failed and not self.has_deployments


def find_endpoint(name: str, deployment_name: str) -> ExistingEndpoint | None:
    """The endpoint, if the workspace has it. One that Azure is still working on is refused."""
    # `show` fails alike for a missing endpoint and for an expired login. `list` tells them apart.
    if name not in {each["name"].lower() for each in az.read("ml", "online-endpoint", "list")}:
        return None
    endpoint = az.read("ml", "online-endpoint", "show", "--name", name)
    failed = _has_failed(endpoint)
    deployments = az.read("ml", "online-deployment", "list", "--endpoint-name", name)
    ours = next((each for each in deployments if each["name"].lower() == deployment_name), None)
    return ExistingEndpoint(
        failed=failed,
        has_deployments=bool(deployments),
        serving=_with_a_share(endpoint.get("traffic")),
        mirrored=_with_a_share(endpoint.get("mirror_traffic")),
        deployment=ours and _deployment(ours),
    )


def _deployment(shown: dict[str, Any]) -> ExistingDeployment:
    return ExistingDeployment(shown["id"], _has_failed(shown), shown.get("instance_count", 0))


def _with_a_share(traffic: dict[str, Any] | None) -> frozenset[str]:
    return frozenset(name.lower() for name, share in (traffic or {}).items() if int(share))


def _has_failed(shown: dict[str, Any]) -> bool:
    # Some versions of the extension print the enum's name: EndpointProvisioningState.FAILED.
    state = str(shown.get("provisioning_state")).rpartition(".")[2].lower()
    if state in _BUSY:
        raise StartupError(f"Azure is still {state} {shown['name']}. Deploy again when it is done.")
    return state in _FAILED


def check_providers() -> None:
    """Stop if the subscription has not registered the resource providers that an endpoint needs."""
    try:
        states = {
            name: az.read("provider", "show", "--namespace", name)["registrationState"]
            for name in _PROVIDERS
        }
    except StartupError as error:  # a role may cover the workspace and not the subscription
        _warn(f"Could not check that {' and '.join(_PROVIDERS)} are registered. {error}")
        return
    if missing := [name for name, state in states.items() if state != "Registered"]:
        commands = (f"\n  az provider register --namespace {name} --wait" for name in missing)
        raise StartupError(
            f"The subscription must register {' and '.join(missing)} before it can have an "
            f"endpoint. Run this, or ask its owner to, and deploy again:{''.join(commands)}"
        )


def may_be_autoscaled(deployment: ExistingDeployment) -> bool:
    """False only if Azure Monitor shows that no autoscale setting governs the deployment."""
    group = deployment.id.split("/")[4]  # /subscriptions/ID/resourceGroups/GROUP/...
    try:
        settings = az.read("monitor", "autoscale", "list", "--resource-group", group)
    except StartupError as error:
        _warn(f"Could not check for autoscale. {error}")
        return True
    targets = {str(each["targetResourceUri"]).lower() for each in settings if each["enabled"]}
    return deployment.id.lower() in targets


def _warn(message: str) -> None:
    print(f"WARNING: {message}", file=sys.stderr)
