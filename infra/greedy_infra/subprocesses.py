"""Programs that run beside a command, and never outlive it."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

# Its input is a pipe from us, which closes however we end, even by `kill -9`. The watcher then kills its process group.
_WATCHED = 'exec 3<&0; (read _ <&3; kill -s KILL 0) & exec "$@"'


@contextmanager
def python_module(
    arguments: Sequence[str], *, folder: Path, settings: Mapping[str, str], log: IO[bytes]
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `python -m` with these arguments in a folder. It ends with the block, as do any processes that it starts."""
    command = ["/bin/sh", "-c", _WATCHED, "sh", sys.executable, "-P", "-m", *arguments]
    environment = {**os.environ, **settings}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
    ) as child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
