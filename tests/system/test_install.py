"""`make install` and `make deb`. Nothing is installed outside a scratch folder."""
import fcntl
import os
import re
import subprocess

import pytest

from system.rig import ROOT, SEARCH_PATH, capture, eventually


def succeed(*argv, **options):
    done = capture(*argv, seconds=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make(*words):
    """One at a time, since they share build/."""
    with (ROOT / "Makefile").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return succeed("env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL", "make", "-C", ROOT, *words)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def assert_runs_on_its_own(maism, folder):
    options = {"cwd": folder, "env": os.environ | {"PATH": SEARCH_PATH}}
    succeed(maism, "demo", "fattree2:4", **options)
    socket = folder / "sim.sock"
    with subprocess.Popen([maism, "sim", "serve", "fattree2:4", "--socket", socket],
                          **options) as server:
        try:
            eventually(socket.exists, "the simulator")
            on_host = [maism, "sim", "exec", "--socket", socket, "--host", "node00003", "--"]
            assert "node00003" in succeed(*on_host, "smpquery", "-D", "nd", "0", **options)
            assert str(ROOT) not in succeed(*on_host, "printenv", "LD_PRELOAD", **options)
        finally:
            server.terminate()


@pytest.fixture
def prefix(folder):
    make("install", f"PREFIX={folder}/prefix")
    return folder / "prefix"


def test_an_installed_tree_works(prefix, folder):
    assert_runs_on_its_own(prefix / "bin/maism", folder)
    flags = succeed("pkg-config", "--cflags", "--libs", "libmai",
                    env=os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}).split()
    succeed("cc", prefix / "share/doc/maism/examples/nodeinfo.c", *flags, "-o", folder / "example")
    assert "libmai.so.1" in succeed("readelf", "-d", folder / "example")
    units = prefix / "lib/systemd/system"
    assert f"ExecStart={prefix}/bin/maism run --policy {prefix}/etc/maism/policy.yaml" in (
        units / "maism.service").read_text()
    verified = capture("systemd-analyze", "verify", "--man=no", units / "maism.service",
                       units / "maism@.service")
    assert verified.returncode == 0 and "maism" not in verified.stderr, verified.stderr


def test_every_command_has_a_man_page_and_completes(prefix):
    def complete(*words):
        script = '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _maism; echo "${COMPREPLY[@]}"'
        return succeed("bash", "-c", script, prefix / "share/bash-completion/completions/maism",
                       prefix / "bin/maism", *words).split()

    assert {"check", "run", "status"} < set(complete(""))
    assert complete("run", "--pol") == ["--policy"]
    assert complete("import", "") == ["opensm", "opa-fm"]
    assert complete("sim", "exec", "--ho") == ["--host"]
    for command in complete(""):
        page = succeed("man", "-l", prefix / f"share/man/man8/maism-{command}.8")
        assert all(flag in page for flag in set(complete(command, "--")) - {"--help", "--usage"})
    assert "rebalance_delay" in succeed("man", "-l", prefix / "share/man/man5/maism-policy.5")


def test_a_sites_policy_is_never_touched(folder):
    where = [f"DESTDIR={folder}", "PREFIX=/usr"]
    make("install", *where)
    make("uninstall", *where)
    assert files_in(folder) == []
    (folder / "etc/maism").mkdir()
    (folder / "etc/maism/policy.yaml").write_text("subnet: {lmc: 1}\n")
    make("install", *where)
    make("uninstall", *where)
    assert files_in(folder) == ["etc/maism/policy.yaml"]
    assert (folder / "etc/maism/policy.yaml").read_text() == "subnet: {lmc: 1}\n"


def test_the_package(folder):
    make("deb", "DEBEMAIL=")
    package, = ROOT.glob("build/maism_*.deb")
    succeed("lintian", "--fail-on", "error", package)
    succeed("dpkg-deb", "--raw-extract", package, folder / "root")
    control = folder / "root/DEBIAN"
    assert (control / "conffiles").read_text() == "/etc/maism/policy.yaml\n"
    version = re.search(r"^Version: (.*)", (control / "control").read_text(), re.M)[1]
    assert succeed(folder / "root/usr/bin/maism", "--version") == f"maism {version}\n"
    scripts = {path.name: re.sub(r"#.*", "", path.read_text()) for path in control.glob("p*")}
    assert not any(re.search(r"start|--now", text) for text in scripts.values())
    assert [name for name, text in scripts.items() if " stop " in text] == ["prerm"]
    assert re.findall(r'"\$1" = (\w+)', scripts["prerm"]) == ["remove"]
    assert "debian-installed" in scripts["postinst"], "it enables the service on a first install"
    assert_runs_on_its_own(folder / "root/usr/bin/maism", folder)
    assert "Maintainer: Local build <" in (control / "control").read_text()
    make("deb", "DEBFULLNAME=R&D's build", "DEBEMAIL=team@build.localhost")
    assert succeed("dpkg-deb", "--field", package, "Maintainer") == (
        "R&D's build <team@build.localhost>\n")


def test_a_purge_says_what_it_leaves(folder):
    left = ["var/lib/maism", "var/lib/maism-second", "etc/maism/keys.yaml",
            "etc/systemd/system/multi-user.target.wants/maism@second.service"]
    for path in left:
        (folder / path).mkdir(parents=True)
    script, env = ROOT / "debian/maism.postrm", os.environ | {"DPKG_ROOT": str(folder)}
    assert re.findall(rf"{folder}/([^,\n]*)", succeed("sh", script, "purge", env=env)) == left
    assert all((folder / path).exists() for path in left)
    assert succeed("sh", script, "upgrade", env=env) == ""
