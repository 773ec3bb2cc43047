"""Stand-ins for the parts of a Unix system that WASI lacks, and that scripts expect to find."""

import os
import signal
import sys
from types import ModuleType
from typing import Any, NamedTuple

_USER = 1000


def patch(target: object, **members: object) -> None:
    for name, member in members.items():
        setattr(target, name, member)


def nothing(*args: object, **options: object) -> None:
    pass


def _module(name: str, **members: object) -> None:
    sys.modules[name] = ModuleType(name)
    patch(sys.modules[name], **members)


class _Constants:
    def __getattr__(self, name: str) -> int:
        return 0


class _SSLContext:
    """Takes any setting and uses none: TLS is the host's, which always verifies."""

    check_hostname = True
    verify_mode = 2
    options = verify_flags = 0
    post_handshake_auth = None

    def __init__(self, *args: object, **options: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return nothing


class _SSLError(OSError):
    pass


def _ssl_member(name: str) -> object:
    if name.endswith("Error"):
        return _SSLError
    if name.endswith("_context") or name in ("SSLContext", "SSLSocket", "SSLObject", "MemoryBIO"):
        return _SSLContext
    if name in ("TLSVersion", "Purpose", "VerifyMode", "Options", "VerifyFlags"):
        return _Constants()
    if name.replace("v", "").isupper():
        return 0
    raise AttributeError(name)


class _Account(NamedTuple):
    pw_name: str = "user"
    pw_passwd: str = "x"
    pw_uid: int = _USER
    pw_gid: int = _USER
    pw_gecos: str = ""
    pw_dir: str = "/home/user"
    pw_shell: str = "/bin/bash"


def _dup2(old: int, new: int, inheritable: bool = True) -> int:
    raise OSError("file descriptors cannot be duplicated in this sandbox")


def install() -> None:
    _module(
        "ssl",
        __getattr__=_ssl_member,
        OPENSSL_VERSION="OpenSSL 3.0.0",
        OPENSSL_VERSION_INFO=(3, 0, 0, 0, 0),
        OPENSSL_VERSION_NUMBER=0x30000000,
        CERT_OPTIONAL=1,
        CERT_REQUIRED=2,
    )
    # One process runs at a time, so every lock is free.
    _module("fcntl", flock=nothing, lockf=nothing, LOCK_SH=1, LOCK_EX=2, LOCK_NB=4, LOCK_UN=8)
    _module("pwd", getpwuid=lambda uid: _Account(), getpwnam=lambda name: _Account())
    patch(os, **dict.fromkeys(("getuid", "geteuid", "getgid", "getegid"), lambda: _USER))
    # Files have no modes.
    patch(os, chmod=nothing, fchmod=nothing, chown=nothing, umask=lambda mask: 0o022)
    patch(os, getppid=lambda: 1, getlogin=lambda: "user", cpu_count=lambda: 1, dup2=_dup2)
    patch(signal, alarm=lambda seconds: 0)
    sys.executable = "/usr/bin/python3"
