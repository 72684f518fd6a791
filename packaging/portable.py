"""Build a folder that transcribes with no Python and no network: the program, its runtime and one model.

It runs on this system and architecture only, and on Linux needs a glibc as new as this machine's.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
PYINSTALLER = "pyinstaller>=6.22,<7"


def run(*command: str | Path, **variables: str) -> None:
    if status := subprocess.run(command, env=os.environ | variables).returncode:
        sys.exit(f"portable.py: this ended with status {status}: {' '.join(map(str, command))}")


def build(package: Path, model: str, quantize: str, scratch: Path) -> Path:
    # PyInstaller takes whatever the code might import, so it must see no extra.
    venv.create(scratch / "venv", with_pip=True, symlinks=os.name != "nt")
    python = (scratch / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python"), "-I")
    pip = (*python, "-m", "pip", "install", "--quiet", "--no-compile")
    run(*pip, package, PYINSTALLER, "nanobind", STAPES_REQUIRE_KERNELS="1")
    run(*python, "-c", "import stapes._kernels")

    name = Path(model).resolve().name.removesuffix(".gguf")
    gguf = scratch / f"{name}.gguf"
    run(*python, "-m", "stapes", "convert", model, gguf, "--quantize", quantize)

    folders = ("--distpath", scratch / "dist", "--workpath", scratch / "work")
    run(*python, "-m", "PyInstaller", "--log-level", "WARN", *folders, HERE / "stapes.spec")
    folder = scratch / "dist" / "stapes"
    (folder / "model").mkdir()
    gguf.rename(folder / "model" / gguf.name)
    run(*python, HERE / "notices.py", folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("destination", type=Path, help="the folder to make")
    parser.add_argument("--model", default="small", help="a name, a hub id or a path (default: small)")
    parser.add_argument("--quantize", default="q8_0", help="a GGUF type of stapes convert (default: q8_0)")
    parser.add_argument("--wheel", type=Path, help="a wheel of stapes (default: compile this clone)")
    values = parser.parse_args()
    if values.destination.exists():
        parser.error(f"{values.destination} exists already")
    values.destination.parent.mkdir(parents=True, exist_ok=True)
    package = (values.wheel or HERE.parent).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.move(build(package, values.model, values.quantize, Path(scratch)), values.destination)
    print(f"Made {values.destination}")


if __name__ == "__main__":
    main()
