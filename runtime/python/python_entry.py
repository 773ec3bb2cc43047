"""The component of Python and of the shell. Importing this module makes the snapshot that each process starts from."""

import gc
import json

from _skillhost import snapshot

snapshot.compile_libraries()

from _skillhost import system

system.install()

from _skillhost import host, launch, network, processes, threads
from _skillhost.commands.interpreters import Replace
from _skillhost.shell import programs

network.install(host.send)
processes.install()
threads.install()
snapshot.preload(
    "bs4 click dateutil.parser dotenv httpx openpyxl pypdf requests rich.console rich.table yaml",
    [snapshot.STANDARD, snapshot.PACKAGES, snapshot.ADDED],
)
# The collector would otherwise write to every page of the snapshot, and so copy it.
gc.collect()
gc.freeze()


def shell(args: list[str]) -> int:
    try:
        return programs.main(args)
    except Replace as python:
        env, arguments = python.env, python.arguments
    # Not in the handler, or each of the program's exceptions would have that one as its context.
    launch.enter(env, ".")
    return launch.python(arguments)


class Tool:
    def call(self, name: str, start: str) -> str:
        fields = json.loads(start)
        launch.enter(fields["env"], fields["cwd"])
        main = shell if name == "shell" else launch.python
        host.process.exit(launch.run_to_end(lambda: main(fields["args"])))
        return ""
