"""A scoring service that runs vision-language models on CPU."""

import os

# OpenMP reads these as it loads, so they come before torch. By default its threads spin for
# milliseconds at each barrier. On a busy machine that takes the CPU from the very thread that they
# wait for, hundreds of times in each decode step.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("KMP_BLOCKTIME", "30us")  # LLVM's runtime, which conda-forge's torch has
