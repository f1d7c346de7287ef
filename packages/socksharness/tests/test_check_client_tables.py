"""The tables in check-client.md are true of the real programs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from socksharness import check_client
from socksharness._conformance.clients.udp_relay import has_second_host

PROGRAMS = Path(__file__).with_name("programs")
PAGE = Path(__file__).parents[3] / "docs" / "socksharness" / "check-client.md"
PLACES = "{proxy_host} {proxy_port} {host} {port}"
NCAT = "ncat --proxy {proxy_host}:{proxy_port} {host} {port} --proxy-type"

# Each column's command, and the seconds that a run may take. They are short only for a hang.
COLUMNS = {
    ("SOCKS 5", "curl 7.88"): ("curl -fsS -m 2 -x {proxy} {url}", 30),
    ("SOCKS 5", "httpx"): ("python fetch.py httpx {proxy} {url} 2", 5),
    ("SOCKS 5", "requests"): ("python fetch.py requests {proxy} {url}", 30),
    ("SOCKS 5", "python-socks"): ("python fetch.py python-socks {proxy} {url}", 30),
    ("SOCKS 5", "ncat 7.93"): (f"{NCAT} socks5", 2),
    ("SOCKS 5", "Java 17"): (f"java -XX:TieredStopAtLevel=1 ReadLine.java {PLACES}", 30),
    ("UDP", "PySocks"): (f"python pysocks_udp.py {PLACES}", 30),
    ("HTTP", "curl 7.88"): ("curl -fsS -x {proxy} {url}", 30),
    ("HTTP", "httpx"): ("python fetch.py httpx {proxy} {url}", 30),
    ("HTTP", "requests"): ("python fetch.py requests {proxy} {url}", 30),
    ("HTTP", "aiohttp"): ("python fetch.py aiohttp {proxy} {url}", 30),
    ("HTTP", "ncat 7.93"): (f"{NCAT} http", 30),
    ("HTTP", "Node 20"): ("node node_fetch.js {proxy} {url}", 30),
}


def column(table, heading):
    """The verdict for the first case in each row, less any that the cell limits with more words."""
    lines = re.search(rf"(?m)^\| {table} case .*\n(\|.*\n)+", PAGE.read_text())[0].splitlines()
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:]] for line in lines)
    cells = {row[0].split("`")[1]: row[head.index(heading)].partition(":")[0] for row in rows}
    return {case: cell for case, cell in cells.items() if " " not in cell}


@pytest.mark.parametrize(("table", "heading"), COLUMNS)
def test_a_real_client_gets_the_verdicts_in_its_column(program, table, heading):
    line, timeout = COLUMNS[table, heading]
    name, *words = (str(PROGRAMS / w) if (PROGRAMS / w).is_file() else w for w in line.split())
    path = sys.executable if name == "python" else program(name)
    if version := heading.partition(" ")[2]:
        banner = subprocess.check_output([path, "--version"], stderr=subprocess.STDOUT, text=True)
        if not re.search(rf"(^| )v?{re.escape(version)}\b", banner.partition("\n")[0]):
            pytest.skip(f"the column is for {heading}")
    cells = column(table, heading)
    if not has_second_host():
        cells.pop("udp-bound-elsewhere", None)
    faults = {case: verdict for case, verdict in cells.items() if verdict != "pass"}
    expected = faults or dict([next(iter(cells.items()))])
    options = {"scheme": "http"} if table == "HTTP" else {"udp": table == "UDP"}
    results = check_client([path, *words], expected, timeout=timeout, **options)
    assert {result.id: result.verdict for result in results} == expected
