"""The package as users get it: built, installed in a new environment, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from stapes.checkpoints import hub
from stapes.cli.command_names import COMMANDS
from stapes.ops.machine import kernel_sets
from tests.support.bare_roots import GLIBC, bare_root, loader_and_libraries, skip_without_namespaces
from tests.support.media import decode, encode
from tests.support.sample_text import SAMPLE_WORDS, words

pytestmark = [pytest.mark.install, pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")]

ROOT = Path(__file__).parent.parent
FRAMEWORKS = {"torch", "transformers", "onnxruntime"}
# What a user would not have set.
UNSET = {"CC", "CXX", "PYTHONPATH", "STAPES_ISA", "STAPES_REQUIRE_KERNELS", "STAPES_STRICT"}
MOVED = Path("/media/a stick/my stapes")


def run(*command, cwd, succeeds=True, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in UNSET} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """What a clone would hold if the working tree were committed."""
    folder = tmp_path_factory.mktemp("checkout")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    """The only build of the kernels. It goes through the sdist and then a git URL, and so proves both."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", ".", checkout, cwd=folder)
    run("tar", "xf", *folder.glob("*.tar.gz"), cwd=folder)
    (source,) = folder.glob("stapes-*/")
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        run(*git, *arguments, cwd=source)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+{source.as_uri()}", cwd=folder)
    shutil.rmtree(source)
    (built,) = folder.glob("*.whl")
    return built


def new_venv(folder):
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    return folder / "venv"


@pytest.fixture(scope="module")
def shared_venv(tmp_path_factory):
    return new_venv(tmp_path_factory.mktemp("shared"))


@pytest.fixture
def venv(shared_venv):
    """Has no stapes, but keeps the dependencies that an earlier test installed."""
    yield shared_venv
    uninstall(shared_venv)


@pytest.fixture(scope="module")
def video(tmp_path_factory, sample):
    return encode(tmp_path_factory.mktemp("video") / "talk.mp4", *decode(sample), codec="aac", video_s=7)


@pytest.fixture(scope="module")
def namespaces():
    skip_without_namespaces()


@pytest.fixture(scope="module")
def portable(namespaces, checkout, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("portable")
    script = checkout / "packaging/portable.py"
    run(sys.executable, script, "--model", "tiny", "--wheel", wheel, "made", cwd=folder)
    return folder / "made"


@pytest.fixture
def bare_stapes(portable, video):
    """Gives the command line of the portable folder, moved and read-only in a root with no Python."""
    loader, libraries = loader_and_libraries()
    # Arm's glibc has libmvec only from 2.38.
    system = [libraries / name for name in (*GLIBC, "libz.so.1") if (libraries / name).exists()]

    def command(*readable, **options):
        root = bare_root(loader, *system, video, *readable, placed=[(portable, MOVED)], **options)
        return [*root, MOVED / "stapes"]

    return command


def install(venv, target, *flags, inside=(), **options):
    # Compiling the dependencies' bytecode would take longer than the rest of their installation.
    pip = (*inside, venv / "bin/python", "-m", "pip")
    return run(*pip, "install", "--no-compile", *flags, target, cwd=venv, **options)


def uninstall(venv):
    run(venv / "bin/pip", "uninstall", "--yes", "stapes", cwd=venv)


def transcribe(video, *command):
    """Check the words, and give what the command said beside them."""
    done = run(*command, video, cwd=video.parent)
    assert words(done.stdout) == SAMPLE_WORDS
    return done.stderr


def assert_fast(video, *command):
    said = transcribe(video, *command, "--verbose")
    assert f"kernels {next(iter(kernel_sets()))}," in said
    assert "NumPy" not in said
    return said


def assert_slow_and_says_so(venv, video):
    said = transcribe(video, venv / "bin/stapes", "--model", "tiny")
    assert "slow NumPy path" in said
    assert "compiler" in said


def test_a_wheel_from_the_sdist_and_a_git_url_is_fast_and_light(wheel, venv, video):
    install(venv, wheel)
    assert_fast(video, venv / "bin/stapes", "--model", "tiny")
    listing = run(venv / "bin/pip", "list", "--format=freeze", cwd=venv).stdout
    installed = {line.partition("==")[0] for line in listing.lower().splitlines()}
    assert "stapes" in installed
    assert not installed & FRAMEWORKS


def test_a_repaired_wheel_is_fast_where_there_is_no_compiler(namespaces, wheel, video, tmp_path):
    venv = new_venv(tmp_path)
    tools = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    run("auditwheel", "repair", "--wheel-dir", "repaired", wheel, cwd=tmp_path, PATH=tools)
    (repaired,) = (tmp_path / "repaired").glob("*manylinux*.whl")
    run(venv / "bin/pip", "download", "--only-binary", ":all:", "--dest", "wheels", repaired, cwd=tmp_path)

    # Python and libraries, but no other program: not even a shell.
    python, model = (venv / "bin/python").resolve(), hub.model_folder("openai/whisper-tiny")
    runtime = [python, sysconfig.get_path("stdlib"), *Path(sys.base_prefix, "lib").glob("libpython*")]
    root = bare_root(
        *loader_and_libraries(),
        *runtime,
        video,
        hub.cache_folder(),
        placed=[(python, link) for link in links_from(venv / "bin/python") if not link.is_relative_to(venv)],
        writable=[tmp_path],
        HOME=tmp_path,
    )
    install(venv, repaired, "--no-index", "--find-links", tmp_path / "wheels", inside=root)
    assert_fast(video, *root, venv / "bin/stapes", "--model", model)


def links_from(path):
    while path.is_symlink():
        yield path
        path = path.parent / path.readlink()


def test_without_any_build_tool(checkout, venv, video):
    install(venv, checkout, PATH=str(venv / "bin"))
    for _ in range(2):
        assert_slow_and_says_so(venv, video)


def test_with_a_compiler_that_cannot_build_the_kernels(checkout, venv, video, tmp_path):
    compilers = {
        "broken": "exit 1",
        # It passes CMake's checks, then refuses a flag. Every source has this one, so it fails at once.
        "old": 'case "$*" in *-fvisibility=*) echo "unrecognized option" >&2; exit 1;; esac; exec c++ "$@"',
    }
    for name, script in compilers.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    for demand in ("STAPES_STRICT", "STAPES_REQUIRE_KERNELS"):
        refused = install(venv, checkout, "--no-deps", succeeds=False, CXX=tmp_path / "old", **{demand: "1"})
        assert "unrecognized option" in refused.stdout + refused.stderr
    for name in ("missing", *compilers):
        install(venv, checkout, CXX=str(tmp_path / name))
        assert_slow_and_says_so(venv, video)
        uninstall(venv)


def test_the_portable_folder_needs_no_python_network_or_home(bare_stapes, video):
    said = assert_fast(video, *bare_stapes())
    assert "set STAPES_CACHE" in said


def test_the_portable_folder_keeps_a_cache_and_takes_another_model(bare_stapes, portable, video, tmp_path):
    other = shutil.copy(portable / "model/tiny.gguf", tmp_path / "other.gguf")
    stapes = bare_stapes(writable=[tmp_path], HOME=tmp_path)
    assert "warning" not in assert_fast(video, *stapes, "--model", other)
    stored = run(*stapes, "models", cwd=tmp_path).stdout
    assert "other.gguf" in stored
    assert "tiny.gguf" not in stored


def test_the_portable_folder_keeps_the_commands_that_need_no_extra(bare_stapes, video, tmp_path):
    stapes = bare_stapes(writable=[tmp_path], STAPES_CACHE=tmp_path)

    def printed(*arguments):
        return run(*stapes, *arguments, cwd=tmp_path).stdout

    for command in COMMANDS:
        assert "usage: stapes" in printed(command, "--help")
    (tmp_path / "script.txt").write_text(
        " ".join(SAMPLE_WORDS) + "\nЖук\n" + "我们坐在火边" * 4, encoding="utf-8"
    )
    printed("align", video, tmp_path / "script.txt", "--output", tmp_path / "talk.srt")
    assert "-->" in (tmp_path / "talk.srt").read_text(encoding="utf-8")
    assert printed(video, "--language", "zh-TW", "--vad", "off").strip()  # needs OpenCC
    (tmp_path / "fix.txt").write_text("smallest bone => stapes")  # needs RapidFuzz, and Word's templates
    printed(video, "--glossary", tmp_path / "fix.txt", "--output", tmp_path / "talk.docx")
    assert b"The stapes in" in zipfile.ZipFile(tmp_path / "talk.docx").read("word/document.xml")
    printed("convert", MOVED / "model/tiny.gguf", tmp_path / "tiny.bin", "--quantize", "q8_0")
    assert "q8_0" in printed("inspect", tmp_path / "tiny.bin").lower()
    assert "on the native engine" in printed("doctor")


def test_the_portable_folder_says_that_it_takes_no_extras(bare_stapes, video):
    for arguments in (["serve"], ["--engine", "onnx", video], ["--vad", "silero", video]):
        said = run(*bare_stapes(), *arguments, cwd=video.parent, succeeds=False).stderr
        assert "this portable folder takes no extras" in said


def test_the_portable_folder_leaves_all_of_glibc_to_the_system(portable):
    names = {path.name for path in portable.rglob("lib*.so*")}
    assert "libstdc++.so.6" in names
    assert not names & set(GLIBC)


def test_the_portable_folder_has_one_model_and_its_licences(portable):
    assert [file.name for file in portable.rglob("*.gguf")] == ["tiny.gguf"]
    assert not {path.name for path in portable.rglob("*")} & FRAMEWORKS
    for name in ("stapes", "av", "numpy", "soxr", "tiktoken", "nanobind"):
        assert any((portable / "licences" / name).iterdir())
    # The README's account of the licence holds only while FFmpeg is linked to these.
    readme = (portable / "README.txt").read_text()
    assert all(f"  {library}" in readme for library in ("libavcodec", "libx264", "libx265"))
