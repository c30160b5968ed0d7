"""Every CPU and vector width computes the same bits, and each gets its own dot instruction."""

import hashlib
import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest

from vlscore.kernels import prologue
from vlscore.kernels.attention.paged_kv import Heads
from vlscore.kernels.formats import ATTENTIONS, BY_NAME, FORMATS
from vlscore.kernels.matrix import Matrix, Norm, pad_columns
from vlscore.kernels.rotated import W4A8
from vlscore.kernels.target import LANES, TILES

from ..support.server import ROOT
from .test_delta_net import WIDTH, Layer
from .test_gptq import correlated, factors_of
from .test_int8_kernels import hostile_rows
from .test_kernels import attend, normal, packed

# It compiles for a CPU that this may not be, so it runs nothing.
ASSEMBLY = """
import sys, numba
from vlscore.kernels import formats, matmul, target
for name in sys.argv[1:]:
    function = numba.njit(matmul.SIGNATURE, error_model="numpy")(formats.BY_NAME[name].matmul)
    print(f"lanes={target.LANES}", function.inspect_asm(function.signatures[0]), end="\\f")
"""
# A head's scale follows from its sum of squares. These sizes take every path through that sum.
HEAD_SCALES = """
import numba, numpy as np
from vlscore.kernels.attention.paged_kv import Heads, quantize_head
from vlscore.kernels.simd import pointer
@numba.njit
def scale(x, heads, out):
    start = pointer(x, np.float32)
    return quantize_head(start, heads, 0, start, 0, pointer(out, np.int16))
for seed, size in enumerate([6, 64, 72, 128] * 50):
    x = np.random.default_rng(seed).normal(size=size).astype(np.float32)
    print(scale(x, Heads(1, 1, size, True, 1.0), np.zeros(size, np.int16)))
"""
NO_AVX = """
from tests.kernels.test_kernels import normal, packed
from vlscore.engine.loading.recipes import RECIPES
format = RECIPES["int8"].encoder
print(format.name, float(packed(normal(1, 70, 200), format)[0](normal(2, 5, 200)).sum()))
"""
BITS = "from tests.kernels.test_targets import bits; print(bits())"
AVX2 = "+avx,+avx2,+fma"
AVX512 = f"{AVX2},+avx512f,+avx512bw"
x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="Numba compiles for its own kind")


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


def bits():
    """A digest of each kernel's results, on every size of tile."""
    norm, x = Norm.of(normal(2, 200), normal(3, 200), 1e-6), pad_columns(normal(4, 31, 200))
    results = {}
    for format in FORMATS:
        matrix, hostile = packed(normal(1, 130, 200), format)[0], hostile_rows(0)
        results[format.name] = [
            *(matrix.apply(x[:rows], prologue.LAYER_NORM, norm) for rows in (1, 2, 4, 8, 31)),
            matrix.apply(x, prologue.GELU),
            packed(hostile, format)[0](hostile),
        ]
    calibrated = Matrix(40, 600, W4A8)
    calibrated.set_rows(0, normal(8, 40, 600), factors_of(calibrated, correlated(9, 50, 600)))
    results["gptq"] = [calibrated.rows(np.arange(40))]
    for attention in ATTENTIONS:
        results[attention.name] = [attention(normal(5, 150, 384), 2, normal(6, 150, 64))]
    results["int16"] = [attend(normal(7, 150, 576), Heads(4, 2, 72, c, 0.1)) for c in (False, True)]
    rows = pad_columns(normal(8, 30, WIDTH)), normal(9, 30, 2 * 32 + 4 * 48)
    results["delta-net"] = [Layer(1, 2, 32, 48).run(*rows)[0]]
    return {
        name: hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]
        for name, arrays in results.items()
    }


@x86
def test_the_portable_forms_at_the_other_width_give_the_same_bits():
    """Without AVX2, no byte instruction is named: any saturation in the real ones would show."""
    [other] = TILES.keys() - {LANES}
    portable = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+avx,+fma"}
    assert python("-c", BITS, VLSCORE_VECTOR_LANES=str(other), **portable).strip() == str(bits())


@x86
def test_a_second_model_of_cpu_adds_a_heads_squares_in_the_same_order():
    """LLVM vectorises otherwise for this model, as for a Zen 4, but its code runs on any x86."""
    other = {"NUMBA_CPU_NAME": "btver2", "NUMBA_CPU_FEATURES": "+avx,+fma,-sse4a"}
    assert python("-c", HEAD_SCALES, **other) == python("-c", HEAD_SCALES)


@x86
@pytest.mark.parametrize(
    ("cpu", "features", "lanes", "instructions"),
    [
        ("haswell", AVX2, 8, {"w8a16": "vpmaddwd", "w8a8-run16": "vpmaddubsw"}),
        ("alderlake", f"{AVX2},+avxvnni", 8, {"w8a8": "vpdpbusd"}),
        ("skylake-avx512", AVX512, 16, {"w8a16": "vpmaddwd", "w8a8-run8": "vpmaddubsw"}),
        ("cascadelake", f"{AVX512},+avx512vnni", 16, {"w8a16": "vpdpwssd", "w8a8": "vpdpbusd"}),
    ],
)
def test_the_microkernel_is_the_cpus_own_instruction(cpu, features, lanes, instructions):
    listings = python(
        "-c", ASSEMBLY, *instructions, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features
    )
    register = {8: "ymm", 16: "zmm"}[lanes]
    for instruction, assembly in zip(instructions.values(), listings.split("\f"), strict=False):
        uses = [line for line in assembly.splitlines() if instruction in line and register in line]
        assert f"lanes={lanes}" in assembly
        assert len(uses) >= 2 * TILES[lanes][0]
        assert "vpmulld" not in assembly
        loops = [run for run in re.split(r"\n\.LBB|\n\tj", assembly) if instruction in run]
        spills = sum(len(re.findall(r"[yz]mm\d+, \d*\(%rsp", loop)) for loop in loops)
        assert spills <= len(uses) // 20, "sums spill from registers to the stack"


@x86
def test_a_cpu_with_no_avx_runs_its_own_recipe_to_the_same_bits():
    """LLVM aborts the process if a kernel names an instruction that the CPU lacks."""
    name, total = python("-c", NO_AVX, NUMBA_ENABLE_AVX="0").split()
    assert float(total) == packed(normal(1, 70, 200), BY_NAME[name])[0](normal(2, 5, 200)).sum()
