"""Builds the emulated driver, redoing only what is out of date."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PRELUDE = HERE / "device" / "prelude.h"
LINKER_SCRIPT = HERE / "device" / "shared_memory.ld"
PARALLEL_COMPILES = 2

COMMON_FLAGS = [
    "-std=gnu++17",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-exceptions",
    "-Wall",
    "-Wextra",
]

# device/access.cpp answers these checks itself.
CHECKS = "alignment,bounds,integer-divide-by-zero"
KERNEL_FLAGS = [
    *("-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fwrapv", "-Wno-unknown-pragmas"),
    # The address and thread instrumentations exclude each other.
    *("-fno-sanitize=address", "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"),
    *(f"-fsanitize={CHECKS}", f"-fsanitize-recover={CHECKS}"),
    *("-fdata-sections", "-fno-gnu-unique", "-fno-lto"),
    *(f"-I{ROOT / 'kernels'}", f"-I{ROOT / 'csrc'}", "-include", str(PRELUDE)),
]

KERNEL_DEFINITION = re.compile(
    r"\b__global__\s+void\s+(?:__launch_bounds__\s*\((?P<bounds>[^{};]*?)\)\s*)?"
    r"(?P<name>\w+)\s*\([^(){};]*\)\s*\{"
)


def _toolkits() -> list[Path]:
    homes = [Path(home) for home in [os.environ.get("CUDA_HOME")] if home]
    on_path = [Path(nvcc).resolve().parent.parent for nvcc in [shutil.which("nvcc")] if nvcc]
    wheels = [Path(entry) / "nvidia" / "cu13" for entry in sys.path]
    return homes + on_path + wheels


def in_toolkit(relative: str) -> Path | None:
    """A file of the CUDA toolkit: under CUDA_HOME, by the nvcc on PATH, or in NVIDIA's wheels."""
    return next((root / relative for root in _toolkits() if (root / relative).exists()), None)


def cuda_include() -> Path | None:
    header = in_toolkit("include/cuda.h")
    return header.parent if header else None


def find_nvcc() -> Path | None:
    return in_toolkit("bin/nvcc")


def run_tool(*command: str | Path) -> str:
    # A sanitizer that is preloaded for the tests reports g++'s leaks and crashes nvcc.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{shlex.join(map(str, command))}\n{result.stderr}")
    sys.stderr.write(result.stderr)
    return result.stdout


class _Target:
    """A file to build. A stamp holds the command that last built it, and the time that began."""

    def __init__(self, path: Path, command: list[str], stamps: Path) -> None:
        self.path = path
        self.recipe = shlex.join(command)
        self.stamp = stamps / f"{path.name}.stamp"
        self.started = stamps / f"{path.name}.started"

    def is_current(self, inputs: Iterable[Path]) -> bool:
        try:
            built = self.stamp.stat().st_mtime_ns
            newest = max(path.stat().st_mtime_ns for path in [Path(__file__), *inputs])
        except FileNotFoundError:
            return False
        return self.path.exists() and newest <= built and self.stamp.read_text() == self.recipe

    def start(self) -> None:
        self.stamp.unlink(missing_ok=True)
        self.started.write_text(self.recipe)

    def finish(self) -> None:
        self.started.replace(self.stamp)


def _listed_inputs(depfile: Path) -> list[Path]:
    if not depfile.exists():
        return [depfile]
    rule = depfile.read_text().replace("\\\n", " ")
    return [Path(name) for name in shlex.split(rule.partition(": ")[2])]


def _with_registrations(source: Path, command: list[str]) -> str:
    """C++ that includes `source` and tells the emulator of each kernel in it."""
    text = run_tool(*command, "-DEMULATOR_FIND_KERNELS", "-E", "-P", "-x", "c++", source)
    kernels = list(KERNEL_DEFINITION.finditer(text))
    if len(kernels) != len(re.findall(r"\b__global__\b", text)):
        raise RuntimeError(f"{source}: expected `__global__ void [bounds] name(Args args) {{`")
    lines = [f'#include "{source}"']
    for kernel in kernels:
        name = kernel["name"]
        arguments = ", ".join(filter(None, [f'"{name}"', name, kernel["bounds"]]))
        lines.append(f"static const auto registered_{name} = emulator::describe({arguments});")
    return "\n".join(lines) + "\n"


def _compile(source: Path, command: list[str], objects: Path) -> Path:
    target = _Target(objects / f"{source.parent.name}-{source.name}.o", command, objects)
    depfile = target.path.with_suffix(".d")
    if target.is_current([source, *_listed_inputs(depfile)]):
        return target.path
    output = ["-MMD", "-MF", str(depfile), "-c", "-o", str(target.path)]
    if source.suffix == ".cu":
        wrapper = target.path.with_suffix(".cpp")
        wrapper.write_text(_with_registrations(source, command))
        target.start()
        run_tool(*command, *output, wrapper)
        # Each source is its own module on a GPU, so helpers of the same name must stay apart.
        run_tool("objcopy", "--remove-section=.group", "-w", "--localize-symbol=_Z*", target.path)
    else:
        target.start()
        run_tool(*command, *output, source)
    target.finish()
    return target.path


def _link(library: Path, compiler: list[str], inputs: list[Path], objects: Path) -> None:
    command = [*compiler, "-shared", "-pthread", *map(str, inputs), "-ldl"]
    command += [f"-Wl,-soname,{library.name}", "-Wl,-Bsymbolic", "-T", str(LINKER_SCRIPT)]
    target = _Target(library, command, objects)
    if target.is_current([*inputs, LINKER_SCRIPT]):
        return
    target.start()
    # Renamed into place, as another process may be running the old one.
    run_tool(*command, "-o", objects / library.name)
    (objects / library.name).replace(library)
    target.finish()


def build(
    folder: str | PathLike[str] = ROOT / "build" / "emulator",
    kernels: Iterable[Path] | None = None,
    name: str = "libcuda.so.1",
) -> Path:
    """Build the driver in `folder` around `kernels` (by default kernels/*.cu); return its path.

    CFLAGS adds to the compiler's flags.
    """
    import fcntl  # absent on Windows, where this module must still import

    include = cuda_include()
    if include is None:
        raise FileNotFoundError("no cuda.h: set CUDA_HOME, or install nvidia-cuda-runtime")
    folder = Path(folder).resolve()
    objects = folder / "objects"
    objects.mkdir(parents=True, exist_ok=True)

    compiler = ["g++", *COMMON_FLAGS, "-O2", *shlex.split(os.environ.get("CFLAGS", ""))]
    # CFLAGS may well name a C standard.
    compiler = [flag for flag in compiler if not re.fullmatch(r"-std=(c|gnu)\d+", flag)]
    if kernels is None:
        kernels = sorted((ROOT / "kernels").glob("*.cu"))
    jobs = [(source.resolve(), compiler + KERNEL_FLAGS) for source in kernels]
    for source in sorted(HERE.glob("*/*.cpp")):
        jobs.append((source, [*compiler, "-isystem", str(include)]))

    with (objects / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with ThreadPoolExecutor(PARALLEL_COMPILES) as pool:
            inputs = list(pool.map(lambda job: _compile(*job, objects), jobs))
        _link(folder / name, compiler, inputs, objects)
    return folder / name
