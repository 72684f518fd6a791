# PyInstaller's recipe for the portable folder. portable.py runs it.
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files

# Commands, engines and writers are imported by name. collect_submodules would have to import each
# package to list it, and those of the extras refuse.
home = Path(find_spec("stapes").origin).parent
modules = [
    ".".join(file.relative_to(home.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in home.rglob("*.py")
]
tables = [
    (str(file), str(file.parent.relative_to(home.parent)))
    for pattern in ("*.json", "*.npy")
    for file in home.rglob(pattern)
]
for package in ("anyascii", "budoux", "opencc"):
    tables += collect_data_files(package)
# It finds its templates by way of docx/parts/.., so that folder must exist too.
tables += collect_data_files("docx", include_py_files=True)

analysis = Analysis(
    [str(Path(SPECPATH, "entry.py"))],
    hiddenimports=[*modules, "anyascii._data"],
    datas=tables,
    excludes=["_curses", "_sqlite3", "pip", "pkg_resources", "readline", "setuptools", "tkinter"],
)
# libmvec reads private data of the glibc that it came with, and Vulkan's loader goes with the machine's drivers.
binaries = [entry for entry in analysis.binaries if not entry[0].startswith(("libmvec.so", "libvulkan.so"))]
program = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="stapes", upx=False)
COLLECT(program, binaries, analysis.datas, name="stapes", upx=False)
