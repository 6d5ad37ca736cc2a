"""How soon each page answers, over a year of nightlies.

    python -m benchmarks.pages [--nights 365] [--series 500] [--database-url URL]

Each night has 16 cells and a value for every series. Times are for a whole request over loopback.
"""

import statistics
import tempfile
import time

import click

from tests.service.bots import get
from tests.web.pages.site import Project, Site

GOAL_MS = 300


@click.command()
@click.option("--nights", default=365)
@click.option("--series", default=500)
@click.option("--repeats", default=7)
@click.option("--database-url", default="")
def main(nights, series, repeats, database_url):
    with tempfile.TemporaryDirectory() as folder, Site(folder, database_url=database_url) as site:
        # Private, since each of its links is longer.
        urls = Project(site, "kernels/year", private=True, nights=nights, series=series).urls
        urls["schedule, 365 runs"] = urls["schedule"] + "&runs=365"
        print(f"{'page':20}{'first':>10}{'median':>10}{'CPU':>10}{'size':>10}")
        slowest = 0
        for name, url in urls.items():
            walls, cpus = [], []
            for _ in range(repeats + 1):
                began, used = time.perf_counter(), time.process_time()
                status, content, _ = get(url)
                walls.append(1000 * (time.perf_counter() - began))
                cpus.append(1000 * (time.process_time() - used))
                assert status == 200, name
            times = walls[0], statistics.median(walls[1:]), statistics.median(cpus[1:])
            slowest = max(slowest, times[1])
            print(f"{name:20}{''.join(f'{t:7.0f} ms' for t in times)}{len(content) >> 10:6} KiB")
    print(f"The slowest median is {slowest / GOAL_MS:.2f} of the {GOAL_MS} ms allowed.")


if __name__ == "__main__":
    main()
