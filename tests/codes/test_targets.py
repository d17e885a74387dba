"""The kernels with bounds checked, and compiled for processors other than this one."""

import os
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

AVX2 = "+avx,+avx2,+bmi,+bmi2,+fma,+popcnt,+sse4.2,+ssse3"


def run_python(arguments, cache, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)} | variables
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "variables",
    [
        {"NUMBA_BOUNDSCHECK": "1"},
        {"NUMBA_CPU_NAME": "generic"},
        {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": AVX2},
    ],
    ids=["bounds-checked", "generic", "avx2"],
)
def test_scans_agree_with_numpy(variables, tmp_path):
    if "NUMBA_CPU_FEATURES" in variables and not llvm.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor has no AVX2")
    tests = [str(Path(__file__).with_name("test_scans.py"))]
    if "NUMBA_BOUNDSCHECK" in variables:
        lists = Path(__file__).parents[1] / "retrievers" / "test_partitioned.py"
        tests += [f"{lists}::test_changes_agree_with_a_dictionary_across_splits_and_compactions"]
    assert "[100%]" in run_python(
        ["-m", "pytest", "-q", "-p", "no:cacheprovider", *tests], tmp_path, **variables
    )


def test_the_scan_compiles_to_neon_table_lookups(tmp_path):
    assembly = run_python(
        [str(Path(__file__).with_name("compile_for_arm.py"))], tmp_path, NUMBA_CPU_NAME="generic"
    )
    assert assembly.count("tbl\t") >= 32
