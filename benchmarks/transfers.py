"""Fetching many small objects from a real S3 server that is 20 ms away, by this checkout and by an older one.

PYTHONPATH=. python benchmarks/transfers.py [--objects 2000] [--before OLD_CHECKOUT]

It starts SeaweedFS, which `make tools` installs, behind a relay that holds back each request and counts them.
Each checkout fetches the objects once. This one then prepares them, and prepares them again in a new home.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from greedy_infra.bucket import open_bucket, side_by_side
from tests.support.services import s3_server
from tests.support.tiny import customers

DELAY = 0.02
DATA = "s3://greedy/objects"
FETCH = f"""
import time
from greedy_infra import s3
from greedy_infra.services import open_services
from greedy_tasks.stored.data import fetching
with fetching(open_services().store) as fetcher:
    began = time.perf_counter()
    fetcher("{DATA}")
    print(time.perf_counter() - began)
"""
PREPARE = f"""
from greedy_core.spec import parse_spec
from greedy_infra.services import open_services
from greedy_tasks.stored.data import prepare_data
prepare_data(open_services().store, parse_spec(dict(name="a", data=dict(train="{DATA}"), layers=[])))
"""


class Relay:
    def __init__(self, target_port: int) -> None:
        self.target_port = target_port
        self.fetches = 0
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        answers, server = await asyncio.open_connection("127.0.0.1", self.target_port)
        await asyncio.gather(self._pass(requests, server), self._pass(answers, client), return_exceptions=True)

    async def _pass(self, source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        while part := await source.read(1 << 20):
            if part.startswith((b"GET /", b"HEAD /", b"PUT /")):
                self.fetches += part.startswith(b"GET /greedy/objects/")
                await asyncio.sleep(DELAY)
            target.write(part)
            await target.drain()
        target.close()


def run(code: str, checkout: Path, home: Path, relay: Relay) -> str:
    paths = os.pathsep.join(str(checkout.absolute() / part) for part in (".", "flows", "tasks", "infra"))
    settings = os.environ | {"PYTHONPATH": paths, "GREEDY_HOME": str(home), "AWS_ENDPOINT_URL": relay.url}
    return subprocess.check_output([sys.executable, "-c", code], cwd=home.parent, env=settings, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--objects", type=int, default=2000)
    parser.add_argument("--before", type=Path)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, s3_server(Path(scratch)) as settings:
        os.environ |= settings
        bucket = open_bucket(DATA, 60)
        table = customers(2 * options.objects)
        parts = [table[2 * part : 2 * part + 2].to_csv(index=False).encode() for part in range(options.objects)]
        side_by_side(lambda part: bucket.write(f"{part}.csv", parts[part]), range(options.objects))
        relay = Relay(urlsplit(settings["AWS_ENDPOINT_URL"]).port)

        here = Path(__file__).parents[1]
        for checkout in filter(None, [here, options.before]):
            print(f"{checkout}: the first fetch takes {float(run(FETCH, checkout, Path(scratch, 'a'), relay)):.1f} s")
        run(PREPARE, here, Path(scratch, "a"), relay)
        relay.fetches = 0
        run(PREPARE, here, Path(scratch, "b"), relay)
        print(f"A later run in a new home fetches {relay.fetches} of {options.objects:,} objects.")


if __name__ == "__main__":
    main()
