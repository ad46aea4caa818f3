"""What nvcc made of the kernels, read from the extension for each architecture that it holds."""

import re
import struct
from pathlib import Path

import _simtops
import pytest

from .emulator.builder import in_toolkit, run_tool

CUOBJDUMP = in_toolkit("bin/cuobjdump")
pytestmark = [
    pytest.mark.cuda,
    pytest.mark.unsanitized,
    pytest.mark.skipif(not (_simtops.HAS_CUDA and CUOBJDUMP), reason="needs CUDA and cuobjdump"),
]

FATBIN_HEADER = struct.pack("<IHH", 0xBA55ED50, 1, 16)
WIDE_ACCESS = r"\b{}\.global(\.nc)?\.(v4\.[a-z]32|v2\.[a-z]64)\b"


@pytest.fixture(scope="module")
def fatbins(tmp_path_factory):
    extension, folder = Path(_simtops.__file__).read_bytes(), tmp_path_factory.mktemp("fatbins")
    for found in re.finditer(re.escape(FATBIN_HEADER), extension):
        (size,) = struct.unpack_from("<Q", extension, found.end())
        image = extension[found.start() : found.end() + 8 + size]
        (folder / f"{found.start()}.fatbin").write_bytes(image)
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def ptx(fatbins):
    """The body of each kernel, by name."""
    text = "".join(run_tool(CUOBJDUMP, "--dump-ptx", fatbin) for fatbin in fatbins)
    bodies = re.split(r"\.(?:entry|func) ", text)
    return {found[0]: body for body in bodies if (found := re.match(r"\w+(?=\()", body))}


def test_no_kernel_spills_or_has_a_stack_frame(fatbins, ptx):
    seen, offenders = set(), []
    for fatbin in fatbins:
        usage = run_tool(CUOBJDUMP, "--dump-resource-usage", fatbin)
        for section in usage.split("arch = ")[1:]:
            for name, stack in re.findall(r"Function (\w+):\s+REG:\d+ STACK:(\w+)", section):
                seen.add(name)
                if stack != "0":
                    offenders.append(f"{name} on {section.split()[0]}: {stack} bytes")
    assert seen and seen >= {name for name in ptx if not name.startswith("_Z")}
    assert not offenders, "\n".join(offenders)


@pytest.mark.parametrize(
    ("kernels", "instructions"),
    [
        (r"copy_16|transpose_16|gather_packed_16", "ld st"),
        (r"gather_vector(32|64)_(1|2)", "ld"),
        (r"lines_FOLD_\w+|(columns|segments)_FOLD_\w*(SUM|EXTREME)_\w+(32|64)_0", "ld"),
        (r"map_\w+_1", "ld st"),
        (r"gather_vector(32|64)_(4|8|16)", "ld st"),
    ],
)
def test_16_byte_accesses_where_they_are_meant(ptx, kernels, instructions):
    names = [name for name in ptx if re.fullmatch(kernels, name)]
    assert names
    for instruction in instructions.split():
        wide = re.compile(WIDE_ACCESS.format(instruction))
        assert not [name for name in names if not wide.search(ptx[name])], instruction
