"""What a check may read outside its own folders: the system's libraries, its interpreter and its tools."""

import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

# Not all of /usr, /etc or /opt: applications live there, with their settings.
_SYSTEM = """
    /bin /sbin /lib /lib32 /lib64 /nix/store /var/lib/gems
    /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share
    /usr/local/bin /usr/local/lib /usr/local/lib64 /usr/local/libexec /usr/local/include /usr/local/share
    /etc/ld.so.cache /etc/alternatives /etc/localtime /etc/timezone /etc/locale.alias /etc/os-release /etc/mime.types
    /etc/debian_version /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/resolv.conf
    /etc/gai.conf /etc/services /etc/protocols /etc/fonts /etc/terminfo /etc/gitconfig /etc/crypto-policies
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/pki/ca-trust
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /proc/version /proc/filesystems /proc/sys/vm
    /sys/devices/system/cpu /sys/fs/cgroup /sys/kernel/mm/transparent_hugepage
"""
_SYSTEM_PATTERNS = ("python3*", "java*")
_INSTALLED = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl/openssl.cnf")


@cache
def system() -> list[Path]:
    settings = [path for pattern in _SYSTEM_PATTERNS for path in Path("/etc").glob(pattern)]
    return real([*map(Path, _SYSTEM.split()), *settings])


def installation(prefix: Path) -> list[Path]:
    return real(prefix / name for name in _INSTALLED)


def program(file: Path) -> list[Path]:
    """A program, and the installations that it and its interpreter belong to."""
    places = [file, file.resolve(), file.resolve().with_name("python").resolve()]
    prefixes = {place.parent.parent for place in places if place.parent.name == "bin"} - {Path.home()}
    return [file.resolve(), *(path for prefix in prefixes for path in installation(prefix))]


def importable(entry: Path) -> list[Path]:
    """An entry of sys.path. It may be some project's checkout, of which only the code is wanted."""
    if not entry.is_dir() or entry.name.endswith("-packages"):
        return real([entry])
    return real([*entry.glob("*.py"), *entry.glob("*.so"), *(init.parent for init in entry.glob("*/__init__.py"))])


def without(paths: Iterable[Path], private: Collection[Path]) -> Iterator[Path]:
    """Landlock grants whole trees, so one that holds something private is granted branch by branch."""
    secrets = [f"{secret}/" for secret in private]
    for path in paths:
        inside = [secret for secret in secrets if secret.startswith(f"{path}/".replace("//", "/"))]
        if not inside:
            yield path
        elif path not in private and os.access(path, os.R_OK):
            yield from without((child for child in path.iterdir() if not child.is_symlink()), private)


def can_read(file: Path) -> bool:
    return os.access(file, os.R_OK) and file.is_file()


def real(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(path.resolve() for path in paths if os.access(path, os.F_OK)))
