"""Builds the extension: C for the host, once more for each instruction set, and CUDA kernels."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# No contraction or reassociation: results must not depend on the instruction set.
C_FLAGS = [
    *("-std=c11", "-D_GNU_SOURCE", "-O3", "-g0", "-fvisibility=hidden", "-fno-strict-aliasing"),
    *("-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno", "-fopenmp-simd", "-fwrapv"),
    "-fno-plt",
    *("-Wall", "-Wextra", "-Wno-unused-parameter", "-Wno-missing-field-initializers", "-Wno-psabi"),
    "-Wno-pass-failed",  # clang reports each `omp simd` loop that an instruction set cannot serve
]
# csrc/cpu/isa.c checks for these features.
AVX2 = ["-mavx2", "-mbmi2", "-mf16c", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
ISA_FLAGS: dict[str, list[str]] = {"portable": []}
if sysconfig.get_platform().endswith("x86_64"):
    ISA_FLAGS |= {"avx2": AVX2, "avx512": AVX512}

# Each also runs on later GPUs of its major version. PTX for the first covers all others.
CUDA_ARCHITECTURES = "75 80 90 100 120"


@dataclass
class Step:
    """A command that makes one file, and is skipped if neither it nor what it read has changed."""

    command: list[str]
    source: Path
    target: Path

    def is_current(self, record: Path, dependencies: Path) -> bool:
        if not (self.target.exists() and record.exists()):
            return False
        names = shlex.split(dependencies.read_text().replace("\\\n", " ").partition(":")[2])
        built = self.target.stat().st_mtime
        return record.read_text() == shlex.join(self.command) and all(
            os.path.exists(name) and os.path.getmtime(name) <= built for name in names
        )

    def run(self) -> None:
        record, dependencies = self.target.with_suffix(".command"), self.target.with_suffix(".d")
        if self.is_current(record, dependencies):
            return
        self.target.parent.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)
        files = ["-MMD", "-MF", str(dependencies), str(self.source), "-o", str(self.target)]
        if subprocess.run([*self.command, *files]).returncode:
            advice = "; SIMTOPS_CUDA=0 builds without CUDA" * (self.source.suffix == ".cu")
            raise SystemExit(f"failed to compile {self.source}{advice}")
        record.write_text(shlex.join(self.command))


def find_nvcc() -> Path | None:
    """The toolkit in CUDA_HOME or on PATH, else NVIDIA's packages among the build requirements."""
    if os.environ.get("SIMTOPS_CUDA") == "0" or sys.platform != "linux":
        return None
    folders = [
        *([f"{home}/bin"] if (home := os.environ.get("CUDA_HOME")) else []),
        *os.get_exec_path(),
        *(f"{folder}/nvidia/cu13/bin" for folder in sys.path),
    ]
    found = shutil.which("nvcc", path=os.pathsep.join(folders))
    return Path(found).resolve() if found else None


def nvcc_command(nvcc: Path) -> list[str]:
    known = subprocess.check_output([nvcc, "--list-gpu-code"], text=True).split()
    chosen = os.environ.get("SIMTOPS_CUDA_ARCHS", "").replace(",", " ").replace(";", " ").split()
    numbers = chosen or [number for number in CUDA_ARCHITECTURES.split() if f"sm_{number}" in known]
    virtual = f"compute_{min(numbers, key=int)}"
    codes = ",".join([*(f"sm_{number}" for number in numbers), virtual])
    return [
        *(str(nvcc), "-fatbin", "-std=c++17", "--fmad=false", "--no-compress", "-Icsrc"),
        *(f"-arch={virtual}", f"-code={codes}", *shlex.split(os.environ.get("NVCCFLAGS", ""))),
    ]


class BuildExtension(build_ext):
    def build_extension(self, extension: Extension) -> None:
        folder = Path(self.build_temp)
        includes = ["csrc", "kernels"]
        system_includes = [numpy.get_include(), *self.include_dirs]
        nvcc = find_nvcc()
        kernels = []
        if nvcc:
            toolkit = nvcc.parent.parent
            system_includes += map(str, [toolkit / "include", *toolkit.glob("targets/*/include")])
            command = nvcc_command(nvcc)
            for source in sorted(Path("kernels").glob("*.cu")):
                kernels.append(Step(command, source, folder / "kernels" / f"{source.stem}.fatbin"))
        else:
            self.warn("building without CUDA")
        compiler = [
            *shlex.split(os.environ.get("CC", "cc")),
            *("-c", "-fPIC", "-pthread", *C_FLAGS, f'-DFATBIN_FOLDER="{folder}/kernels"'),
            *(f"-I{name}" for name in includes),
            *(f"-isystem{name}" for name in system_includes),
            *shlex.split(os.environ.get("CFLAGS", "")),
        ]
        host, launchers = [], []
        for source in sorted(Path("csrc").rglob("*.c")):
            target = folder / source.with_suffix(".o")
            if source.parent.name == "loops":
                for isa, flags in ISA_FLAGS.items():
                    command = [*compiler, f"-DISA={isa}", *flags]
                    host.append(Step(command, source, target.with_stem(f"{source.stem}_{isa}")))
            elif source.parent.name == "cpu":
                host.append(Step(compiler, source, target))
            elif source.parent.name != "cuda":
                # Their loops run over a few axes, where vectors cost more than they save.
                host.append(Step([*compiler, "-fno-tree-vectorize"], source, target))
            elif (source.name == "absent.c") != bool(nvcc):
                launchers.append(Step(compiler, source, target))

        # The slowest first, so that no core is left with a long file at the end.
        host.sort(key=lambda step: step.source.parent.name != "loops")
        with ThreadPoolExecutor(self.parallel or min(os.cpu_count() or 1, 16)) as pool:
            list(pool.map(Step.run, [*kernels, *host]))
            # Launchers embed the fatbins, which the compiler does not list among what it read.
            newest = max((step.target.stat().st_mtime_ns for step in kernels), default=0)
            for step in launchers:
                step.command = [*step.command, f"-DFATBINS_BUILT={newest}"]
            list(pool.map(Step.run, launchers))
        self.compiler.link_shared_object(
            [str(step.target) for step in [*host, *launchers]],
            self.get_ext_fullpath(extension.name),
            libraries=["m", "dl", "pthread"],
        )

    def run(self) -> None:
        self.force = True  # The steps know better what is out of date.
        super().run()


setup(ext_modules=[Extension("_simtops", sources=[])], cmdclass={"build_ext": BuildExtension})
