"""What the Debian packages and the tarball hold. tests/install/fresh_root.sh installs them."""

import functools
import gzip
import os
import re
import shutil
import signal
import subprocess

import pytest
import tensord
from harness.daemon import BUILD, ROOT, Daemon
from harness.marks import plain_build_only
from harness.stock import wait_until

pytestmark = plain_build_only
HAS_CUDA = (BUILD / "lib" / "tensord" / "libtensord_cuda.so").exists()
SAME_VERSION = f"(= {tensord.__version__})"


def run(*command, **options):
    if isinstance(command[0], str) and not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """NAME.deb, unpacked in NAME. Finding dependencies is slow, so only the daemon's are."""
    run("dpkg-shlibdeps", "--version")
    folder = tmp_path_factory.mktemp("packages")
    others = ("CLI", "LIBRARY", "CUDA", "DEV")
    quick = [word for c in others for word in ("-D", f"CPACK_DEBIAN_{c}_PACKAGE_SHLIBDEPS=OFF")]
    config = BUILD / "CPackConfig.cmake"
    run("cpack", "-G", "DEB", "--config", config, "-B", folder, *quick, umask=0o077)
    for package in list(folder.glob("*.deb")):
        name = package.name.split("_")[0]
        run("dpkg-deb", "--raw-extract", package.rename(folder / f"{name}.deb"), folder / name)
    return folder


def test_the_packages_are_small_and_need_no_more_than_they_use(packed):
    depends = {p.stem: run("dpkg-deb", "--field", p, "Depends") for p in packed.glob("*.deb")}
    ours = {
        name: [need for need in text.strip().split(", ") if re.search("tensor|cuda|nv", need)]
        for name, text in depends.items()
    }
    library = [f"libtensord0 {SAME_VERSION}"]
    assert ours == {
        "tensord": [],
        "libtensord0": [],
        "tensorctl": library,
        "libtensord-dev": library,
        **({"tensord-cuda": [f"tensord {SAME_VERSION}"]} if HAS_CUDA else {}),
    }
    assert all(name in depends["tensord"] for name in ("libgrpc", "libuv1", "libmicrohttpd12"))
    assert sum(package.stat().st_size for package in packed.glob("*.deb")) < 20e6


def test_whatever_is_installed_is_in_exactly_one_package(packed, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    shipped = [name for p in packed.glob("*.deb") for name in files_in(packed / p.stem / "usr")]
    assert len(shipped) == len(set(shipped))
    plain = {n.removesuffix(".gz").replace("vendor-completions", "site-functions") for n in shipped}
    assert files_in(tmp_path) - plain == set()


def test_the_files_are_fit_for_a_system(packed):
    for package in packed.glob("*.deb"):
        for line in run("dpkg-deb", "--contents", package).splitlines():
            assert re.match(r"(.rwxr-xr-x|-rw-r--r--|lrwxrwxrwx) root/root ", line), line
        top = packed / package.stem
        assert (top / "usr/share/doc" / package.stem / "copyright").exists()
        for name in files_in(top):
            if (top / name).exists() and (top / name).read_bytes().startswith(b"\x7fELF"):
                headers = run("readelf", "--dynamic", "--sections", top / name)
                assert not re.search(r"\.symtab|\.debug_|RUNPATH|RPATH", headers), name
    library = packed / "libtensord0/usr/lib"
    assert "soname: [libtensord.so.0]" in run("readelf", "-d", *library.rglob("libtensord.so.0"))
    server = packed / "tensord"
    in_etc = {f"/etc/{name}" for name in files_in(server / "etc")}
    assert set((server / "DEBIAN/conffiles").read_text().split()) == in_etc


@pytest.mark.parametrize("uncommented", [False, True])
def test_the_example_config_passes_the_check(packed, tmp_path, uncommented):
    text = (packed / "tensord/etc/tensord/tensord.yaml").read_text()
    text = re.sub(r"/(var/lib|var/cache|run)/tensord|/usr/local/lib", str(tmp_path), text)
    (tmp_path / "models").mkdir()
    if uncommented:
        text = re.sub(r"(?m)^( *)#(?! \S)", r"\1", text)
        run(BUILD / "bin/tensorctl", "cert", "localhost", "--dir", tmp_path)
        dev = packed / "libtensord-dev/usr"
        source = dev / "share/tensord/plugin/example.c"
        run("cc", "-shared", "-fPIC", f"-I{dev}/include", source, "-o", tmp_path / "acme.so", "-lm")
    (tmp_path / "tensord.yaml").write_text(text)
    said = run(
        packed / "tensord/usr/bin/tensord", "--config", tmp_path / "tensord.yaml", "--check-config"
    )
    assert said.startswith("ok tenants=1 tls=on" if uncommented else "ok tenants=0 tls=off")


def test_a_token_added_to_the_example_config_shuts_the_others_out(tmp_path):
    text = (ROOT / "deploy/tensord.yaml").read_text()
    config, token = tmp_path / "tensord.yaml", tmp_path / "ops.token"
    config.write_text(re.sub(r"/var/(lib|cache)/tensord", str(tmp_path), text))
    (tmp_path / "models").mkdir()
    with Daemon("--config", config, "--device", "cpu", "--http", "127.0.0.1:0") as daemon:
        with config.open("a") as file:
            command = [BUILD / "bin/tensorctl", "token", "ops", "--admin", "-o", token]
            subprocess.run(command, stdout=file, check=True)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded the settings" in daemon.log())
        run(BUILD / "bin/tensorctl", "--addr", daemon.address, "--token-file", token, "status")
        with pytest.raises(tensord.Error, match="token"), tensord.connect(daemon.address) as user:
            user.call("add", 1, 2)


def test_systemd_accepts_the_unit_and_finds_it_confined(packed, tmp_path):
    text = (packed / "tensord/usr/lib/systemd/system/tensord.service").read_text()
    unit = tmp_path / "tensord.service"
    unit.write_text(text.replace("=/usr/bin/", f"={packed}/tensord/usr/bin/"))
    assert "tensord.service" not in run("systemd-analyze", "verify", "--man=no", unit)
    assert " OK" in run("systemd-analyze", "security", "--offline=yes", "--threshold=25", unit)


@pytest.mark.parametrize(("old_version", "warns"), [("", True), ("0.0.1", False)])
def test_a_first_install_says_who_is_an_admin(tmp_path, old_version, warns):
    """Only programs that do nothing are on the script's PATH."""
    for name in [
        "getent",
        "install",
        "mkdir",
        "systemctl",
        "deb-systemd-helper",
        "deb-systemd-invoke",
    ]:
        (tmp_path / name).symlink_to(shutil.which("true"))
    script = ROOT / "deploy/debian/server/postinst"
    said = run("/bin/sh", script, "configure", old_version, env={"PATH": str(tmp_path)})
    assert ("every user of this host is an admin" in said) == warns


@functools.cache
def helps(program):
    """{command: its --help}, where "" is the program's own."""
    overview = run(BUILD / "bin" / program, "--help")
    commands = re.findall(r"(?m)^  (\w+) ", overview.partition("Commands:")[2].partition("\n\n")[0])
    return {"": overview} | {c: run(BUILD / "bin" / program, c, "--help") for c in commands}


def flags_in(text):
    return set(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text))


# Each prints what the shell offers for the command line in its second argument.
COMPLETERS = {
    "bash": [
        *("bash", "-c"),
        'source "$1/bash-completion/completions/${2%% *}"; read -ra COMP_WORDS <<<"$2"; '
        'COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _${2%% *} "" "${COMP_WORDS[-1]}" '
        '"${COMP_WORDS[-2]}"; printf "%s\\n" "${COMPREPLY[@]}"',
        "bash",
    ],
    "fish": [
        *("fish", "--no-config", "-c"),
        "source $argv[1]/fish/vendor_completions.d/*; complete -C $argv[2] | string split -f1 \\t",
    ],
}


@pytest.mark.parametrize("program", ["tensord", "tensorctl"])
def test_the_page_and_zsh_have_every_flag(packed, program):
    share, pages = packed / program / "usr/share", helps(program)
    (page,) = share.glob(f"man/*/{program}.*.gz")
    tags = re.findall(r"(?m)^\.TP\n(.*)", gzip.decompress(page.read_bytes()).decode())
    every = set().union(*map(flags_in, pages.values()))
    assert len(every) > 20
    assert set(re.findall(r"--[\w-]+", " ".join(tags).replace("\\-", "-"))) == every
    zsh = (share / "zsh/vendor-completions" / f"_{program}").read_text()
    assert set(re.findall(r"(?m)^ +'\*?(--[\w-]+)=?\[", zsh)) == every


@pytest.mark.parametrize("shell", COMPLETERS)
def test_a_shell_offers_the_commands_and_the_flags_of_each(packed, shell):
    def offers(line):
        return set(run(*COMPLETERS[shell], packed / line.split()[0] / "usr/share", line).split())

    for program in ("tensord", "tensorctl"):
        for command, text in helps(program).items():
            assert offers(f"{program} {command} --") == flags_in(text)
    assert offers("tensorctl --addr x mo") == {"models", "move"}


@pytest.mark.slow
def test_the_tarball_takes_only_the_runtimes_from_the_host(tmp_path):
    run("patchelf", "--version")
    run(ROOT / "deploy/tarball.sh", BUILD, tmp_path)
    top = tmp_path / "some folder"
    top.mkdir()
    run("tar", "-C", top, "--strip-components=1", "-xf", *tmp_path.glob("*.tar.gz"))
    flags = ("--config", top / "tensord.yaml", "--device", "cpu", "--http", "127.0.0.1:0")
    with Daemon(*flags, program=top / "bin/tensord") as daemon:
        assert run(top / "bin/tensorctl", "--addr", daemon.address, "run", "add", "1", "2") == (
            "i64 []\n3\n"
        )
        with open(f"/proc/{daemon.process.pid}/maps") as maps:
            loaded = set(re.findall(r" (/.*\.so[.\d]*)\n", maps.read()))
    outside = {os.path.basename(p).split(".")[0] for p in loaded if not p.startswith(str(top))}
    assert {n for n in outside if n[:3] != "ld-"} <= {"libc", "libm", "libstdc++", "libgcc_s"}
    (tmp_path / "a.c").write_text("#include <tensord.h>\nint main() { return !tensord_version(); }")
    (library,) = top.rglob("libtensord.so")
    paths = (f"-I{top}/include", f"-Wl,-rpath,{library.parent}")
    run("cc", tmp_path / "a.c", *paths, library, "-o", tmp_path / "a")
    assert re.search(f"libgrpc.* => {re.escape(str(top))}", run("ldd", tmp_path / "a"))
    assert list(top.glob("share/doc/tensord/licences/libgrpc*"))
