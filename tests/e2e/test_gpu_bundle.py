"""The bundle for a GPU host, and the search for a toolkit."""

import os
import shutil
import subprocess
import tarfile

import pytest
from harness.daemon import BUILD, ROOT

SCRIPTS = ROOT / "tests" / "gpu"


def run(*command, **env):
    return subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    if not (BUILD / "lib" / "tensord" / "libtensord_cuda.so").exists():
        pytest.skip("the CUDA module was not built")
    if "TD_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("a build with sanitizers is never packed")
    folder = tmp_path_factory.mktemp("gpu bundle")
    packed = run(SCRIPTS / "pack.sh", folder, TENSORD_BUILD=str(BUILD))
    assert packed.returncode == 0, packed.stderr
    return folder


def test_the_programs_take_only_the_runtimes_from_the_host(bundle, tmp_path):
    with tarfile.open(bundle / "tensord-gpu.tar.gz") as archive:
        packed = {os.path.basename(name).partition(".so")[0] for name in archive.getnames()}
    hosts = {"libc", "libm", "libdl", "librt", "libpthread", "libresolv", "libstdc++", "libgcc_s"}
    hosts |= {"libcudart", "libnvrtc"}
    assert not packed & hosts
    run("tar", "-C", tmp_path, "-xf", bundle / "tensord-gpu.tar.gz")
    programs = [*tmp_path.glob("libexec/*"), *tmp_path.glob("lib/tensord/*")]
    lines = run("ldd", *programs, LD_LIBRARY_PATH=str(tmp_path / "lib")).stdout.splitlines()
    outside = {line.split(".so")[0].strip() for line in lines if "=> " in line}
    outside -= {line.split(".so")[0].strip() for line in lines if f"=> {tmp_path}/" in line}
    assert "libc" in outside
    assert outside <= hosts


def test_a_rehearsal_passes_and_says_what_it_was(bundle, tmp_path):
    settings = {"OUT": str(tmp_path), "TENSORD_STANDIN_CACHE": str(BUILD / "standin-cache")}
    steps = "daemon", "conform", "scaling", "numpy"
    result = run(bundle / "run.sh", "--rehearse", *steps, **settings)
    assert result.returncode == 0, result.stdout + result.stderr
    summary = (tmp_path / "summary.txt").read_text()
    verdicts = dict(line.split()[:2] for line in summary.splitlines())
    assert [verdicts[step] for step in steps] == ["passed"] * len(steps)
    assert "no GPU ran anything" in summary


def test_a_step_that_fails_fails_the_run(bundle, tmp_path):
    # The first look at the device runs one kernel, and each shard of the suite runs more.
    settings = {"OUT": str(tmp_path), "TENSORD_STANDIN_FAULT_AT_KERNEL": "2"}
    result = run(bundle / "run.sh", "--rehearse", "conform", **settings)
    assert result.returncode == 1
    assert "conform   FAILED" in result.stdout


def test_without_a_gpu_the_run_is_skipped(bundle, tmp_path):
    result = run(bundle / "run.sh", OUT=str(tmp_path), CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 77
    assert "SKIPPED: " in result.stdout
    assert "passed" not in result.stdout


def make_toolkit(root, version):
    for name in ("include/nvrtc.h", "include/crt/host_defines.h", "lib/libcudart.so.13"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "lib/libnvrtc.so.13").touch()
    (root / "include/cuda_runtime_api.h").write_text(f"#define CUDART_VERSION  {version}\n")
    return root


def test_find_cuda_takes_the_first_whole_toolkit_and_else_the_wheels(tmp_path):
    script = tmp_path / "tests" / "gpu" / "toolkit.sh"
    script.parent.mkdir(parents=True)
    shutil.copy(SCRIPTS / "toolkit.sh", script)
    wheels = make_toolkit(tmp_path / "build/tools/cuda/nvidia/cu13", 13000)
    old, partial, whole = (
        make_toolkit(tmp_path / name, version)
        for name, version in (("old", 12040), ("partial", 13000), ("whole one", 13010))
    )
    (partial / "lib/libnvrtc.so.13").unlink()

    def find(*places):
        command = 'set -eu; source "$0"; find_cuda "$@"'
        return run("bash", "-c", command, script, *places).stdout

    assert find(tmp_path / "absent", old, partial, whole) == f"{whole}\n"
    assert find(old, partial) == f"{wheels}\n"
