"""Every vector width computes the same, and each CPU gets its own multiply instruction."""

import os
import platform
import re
import subprocess
import sys

import pytest

from vlscore.kernels.target import LANES, TILES

from .support.server import ROOT

# It compiles for a CPU that this may not be, so it runs nothing.
ASSEMBLY = """
import numba
from vlscore.kernels import matmul, target, w8a16
jobs = numba.njit(matmul._SIGNATURE)(w8a16.W8A16.matmul)
print(f"lanes={target.LANES}", jobs.inspect_asm(jobs.signatures[0]))
"""
BITS = """
import hashlib
from tests.test_kernels import Heads, Norm, attend, modes, normal, packed, pad_columns
matrix, _ = packed(normal(1, 130, 200))
norm, x = Norm.of(normal(2, 200), normal(3, 200), 1e-6), pad_columns(normal(4, 31, 200))
results = [matrix.apply(x, mode, norm) for mode in (modes.RMS_NORM, modes.LAYER_NORM, modes.GELU)]
results += [attend(normal(5, 150, 576), Heads(4, 2, 72, causal, 0.1)) for causal in (False, True)]
print([hashlib.sha256(result.tobytes()).hexdigest() for result in results])
"""
AVX2 = "+avx,+avx2,+fma"


def python(*arguments, **environment):
    inherited = {
        name: value for name, value in os.environ.items() if name != "VLSCORE_VECTOR_LANES"
    }
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=inherited | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("lanes", sorted(TILES.keys() - {LANES}))
def test_the_kernels_pass_at_every_other_width(lanes):
    out = python(
        "-m",
        "pytest",
        "-q",
        "--noconftest",
        "tests/test_kernels.py",
        VLSCORE_VECTOR_LANES=str(lanes),
    )
    assert " passed" in out


def test_every_width_gives_the_same_bits():
    assert len({python("-c", BITS, VLSCORE_VECTOR_LANES=str(lanes)) for lanes in TILES}) == 1


@pytest.mark.skipif(
    platform.machine() != "x86_64", reason="Numba compiles for its own architecture"
)
@pytest.mark.parametrize(
    ("cpu", "features", "lanes", "instruction", "register"),
    [
        ("haswell", AVX2, 8, "vpmaddwd", "ymm"),
        ("skylake-avx512", f"{AVX2},+avx512f,+avx512bw", 16, "vpmaddwd", "zmm"),
        ("cascadelake", f"{AVX2},+avx512f,+avx512bw,+avx512vnni", 16, "vpdpwssd", "zmm"),
    ],
)
def test_the_multiply_is_the_cpus_own_instruction(cpu, features, lanes, instruction, register):
    assembly = python("-c", ASSEMBLY, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)
    uses = [line for line in assembly.splitlines() if instruction in line and register in line]
    assert f"lanes={lanes}" in assembly
    assert len(uses) >= 2 * TILES[lanes][0]
    assert "vpmulld" not in assembly
    loops = [run for run in re.split(r"\n\.LBB|\n\tj", assembly) if instruction in run]
    assert not any("%rsp" in loop for loop in loops), "sums spill from registers to the stack"
