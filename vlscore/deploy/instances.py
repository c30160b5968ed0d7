"""Azure's VM sizes for CPU work, and what is known of each."""

from typing import NamedTuple


class Instance(NamedTuple):
    vcpus: int
    gib: float


def _family(name: str, gib_a_vcpu: float, *vcpus: int) -> dict[str, Instance]:
    return {f"standard_{name.format(n)}".lower(): Instance(n, n * gib_a_vcpu) for n in vcpus}


# Closed to new subscriptions since July 2026.
RESTRICTED = {
    **_family("F{}s_v2", 2, 2, 4, 8, 16, 32, 48, 64, 72),
    **_family("E{}s_v3", 8, 2, 4, 8, 16, 32, 48),
    "standard_e64s_v3": Instance(64, 432),
    **_family("L{}s_v2", 8, 8, 16, 32),
    **{f"standard_ds{n + 1}_v2": Instance(2**n, 3.5 * 2**n) for n in range(5)},
}
ONLINE = {
    **RESTRICTED,
    **_family("D{}as_v4", 4, 2, 4, 8, 16, 32, 48, 64, 96),
    **_family("D{}a_v4", 4, 2, 4, 8, 16, 32, 48, 64, 96),
    **_family("FX{}mds", 21, 4, 12, 24, 36, 48),
    **_family("L{}s_v3", 8, 8, 16, 32, 48, 64, 80),
    **_family("L{}as_v3", 8, 8, 16, 32, 48, 64, 80),
}
CLUSTER = {**ONLINE, **_family("D{}ds_v4", 4, 2, 4, 8, 16, 32, 48, 64)}
