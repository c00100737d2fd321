"""The parts of the system that every sandbox shows.

They are named one by one. A server has mcpweir's user id, so under root a file's mode would not keep it
from /etc/shadow. And /usr/src, /usr/local/etc, /opt, /var and /run hold applications, secrets and sockets.
"""

import functools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from mcpweir_core.word_sets import word_set

_PROGRAMS = word_set("bin sbin lib lib32 lib64 libx32 libexec share include")
_SETTINGS = word_set("""
    alternatives ca-certificates crypto-policies fonts gai.conf group host.conf hosts java* ld-musl-* ld.so.*
    locale.alias localtime magic mime.types nsswitch.conf os-release passwd pki/ca-trust pki/tls/cert.pem
    pki/tls/certs pki/tls/openssl.cnf protocols python3* resolv.conf services ssl/cert.pem ssl/certs
    ssl/openssl.cnf timezone
""")


@functools.cache
def system_paths() -> tuple[tuple[Path, ...], tuple[Path, ...]]:
    """Those to show, and those among the settings that not everybody may read."""
    programs = [Path(root, name) for root in ("/", "/usr", "/usr/local") for name in _PROGRAMS]
    settings = [path for pattern in _SETTINGS for path in Path("/etc").glob(pattern)]
    shown = filter(os.path.exists, (*programs, Path("/nix/store"), *settings))
    return tuple(shown), tuple(each for path in settings for each in private_in(path))


def private_in(path: Path) -> Iterator[Path]:
    inner = (Path(root, name) for root, folders, files in os.walk(path) for name in (*folders, *files))
    return (each for each in (path, *inner) if not each.lstat().st_mode & stat.S_IROTH)
