"""`subprocess` and `os.system`, by way of the shell. A child runs to its end before its parent goes on."""

import errno
import io
import os
import shlex
import shutil
import subprocess
import sys
import types
from typing import IO, Any, NoReturn, Self

from . import host
from .system import nothing, patch


class _Input(io.BytesIO):
    """Keeps what was written after it is closed."""

    def close(self) -> None:
        pass


def _require(program: str, cwd: str) -> None:
    if not (os.path.isfile(os.path.join(cwd, program)) if "/" in program else shutil.which(program)):
        raise FileNotFoundError(errno.ENOENT, "No such program in this sandbox, and none can be installed", program)


def _deliver(content: bytes, target: Any, inherited: IO[str]) -> None:
    if target not in (subprocess.PIPE, subprocess.DEVNULL):
        file = inherited if target is None else target
        if not isinstance(file, int):
            file.flush()
        with open(file if isinstance(file, int) else file.fileno(), "wb", closefd=False) as raw:
            raw.write(content)


class Popen:
    """A child with a pipe for its input starts when its output or its end is first asked for."""

    pid = 2
    kill = terminate = send_signal = nothing
    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __init__(self, args: Any, bufsize: int = -1, **options: Any) -> None:
        self.args, self._options = args, options
        self.returncode: int | None = None
        words = [os.fsdecode(word) for word in ([args] if isinstance(args, str | bytes | os.PathLike) else args)]
        self._cwd = os.fsdecode(options.get("cwd") or ".")
        if not options.get("shell"):
            _require(words[0], self._cwd)
        self._line = words[0] if options.get("shell") else shlex.join(words)
        self._is_text = any(options.get(name) for name in ("text", "universal_newlines", "encoding", "errors"))
        self._input = _Input()
        self._outputs: dict[str, Any] = {}
        source = options.get("stdin")
        self.stdin = self._wrap(self._input) if source == subprocess.PIPE else None
        if source is not None and not isinstance(source, int):
            self._input.write(getattr(source, "buffer", source).read())
        if self.stdin is None:
            self.wait()

    def _wrap(self, raw: io.BytesIO) -> Any:
        if not self._is_text:
            return raw
        encoding, errors = self._options.get("encoding") or "utf-8", self._options.get("errors")
        return io.TextIOWrapper(raw, encoding, errors, write_through=True)

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            env = os.environ if self._options.get("env") is None else self._options["env"]
            self.returncode, out, err, _ = host.spawn("shell", [self._line], self._input.getvalue(), self._cwd, env)
            if self._options.get("stderr") == subprocess.STDOUT:
                streams = [("stdout", out + err, sys.stdout)]
            else:
                streams = [("stdout", out, sys.stdout), ("stderr", err, sys.stderr)]
            for name, content, inherited in streams:
                _deliver(content, self._options.get(name), inherited)
                if self._options.get(name) == subprocess.PIPE:
                    self._outputs[name] = self._wrap(io.BytesIO(content))
        return self.returncode

    poll = wait

    @property
    def stdout(self) -> Any:
        self.wait()
        return self._outputs.get("stdout")

    @property
    def stderr(self) -> Any:
        self.wait()
        return self._outputs.get("stderr")

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, Any]:
        if input and self.stdin:
            self.stdin.write(input)
        return self.stdout and self.stdout.read(), self.stderr and self.stderr.read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.wait()


def _system(line: str) -> int:
    return Popen(line, shell=True).wait() << 8


def _exec(program: str, args: list[str], env: dict[str, str] | None = None) -> NoReturn:
    os._exit(Popen([program, *args[1:]], env=env, stdin=sys.stdin).wait())


def install() -> None:
    patch(subprocess, Popen=Popen)
    patch(os, _exit=lambda code: host.process.exit(code & 0xFF))
    patch(os, system=_system, execv=_exec, execve=_exec, execvp=_exec, execvpe=_exec)
    patch(os, waitstatus_to_exitcode=lambda status: status >> 8, WEXITSTATUS=lambda status: status >> 8)
