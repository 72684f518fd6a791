"""Write a portable folder's README and licences. portable.py runs it in the environment that was frozen."""

import platform
import re
import shutil
import sys
import sysconfig
from importlib.metadata import Distribution, distribution
from pathlib import Path

import av
from packaging.requirements import Requirement

HERE = Path(__file__).parent
LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
LIBRARY = re.compile(r"lib.*\.(so(\.\d+)*|dylib)|.*\.dll", re.IGNORECASE)


def required_by(name: str) -> dict[str, Distribution]:
    """A package and all that it needs, without extras."""
    package = distribution(name)
    found = {package.name: package}
    for requirement in map(Requirement, package.requires or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            found |= required_by(requirement.name)
    return found


def copy_licences(package: Distribution, folder: Path) -> None:
    for file in package.files or ():
        if file.parts[0].endswith(".dist-info") and LICENCE_FILE.search(str(file)):
            copy = folder.joinpath(package.name, *(part for part in file.parts[1:] if part != "licenses"))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.locate(), copy)


def terms_of(package: Distribution) -> str:
    fields = package.metadata
    classes = [
        one.rpartition(" :: ")[2] for one in fields.get_all("Classifier", []) if one.startswith("License")
    ]
    stated = (
        fields.get("License-Expression") or ", ".join(classes) or fields.get("License") or "see its files"
    )
    return stated.splitlines()[0]


def python_licence() -> Path:
    for folder in (sysconfig.get_path("stdlib"), sys.base_prefix):
        for file in Path(folder).glob("LICENSE*.txt"):
            return file
    sys.exit(f"notices.py: {sys.base_prefix} has no LICENSE.txt to pass on; build with another Python")


def main(folder: Path) -> None:
    licences = folder / "licences"
    shutil.copytree(HERE / "licences", licences)
    shutil.copyfile(python_licence(), licences / "Python.txt")
    # nanobind is compiled into the kernels, and PyInstaller gives the launcher.
    packages = required_by("stapes") | {name: distribution(name) for name in ("nanobind", "pyinstaller")}
    for package in packages.values():
        copy_licences(package, licences)
    text = (HERE / "README.txt.in").read_text(encoding="utf-8")
    text = text.format(
        version=packages["stapes"].version,
        model=next((folder / "model").iterdir()).name,
        python=platform.python_version(),
        av=av.__version__,
        ffmpeg=av.ffmpeg_version_info,
        packages="\n".join(
            sorted(
                (f"  {one.name} {one.version}: {terms_of(one)}" for one in packages.values()), key=str.lower
            )
        ),
        libraries="\n".join(
            sorted({f"  {file.name}" for file in folder.rglob("*") if LIBRARY.fullmatch(file.name)})
        ),
    )
    (folder / "README.txt").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
