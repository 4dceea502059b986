"""Times logferry, beside its peers where it has them, checks every run's output, and prints Markdown tables."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

import footprint
import throughput
from bench import Bench
from harness import CACHE, find_binary, run
from measure import Report

GROUPS = {
    group.__name__: group
    for group in (
        throughput.headline,
        throughput.flink,
        throughput.parsers,
        throughput.formats,
        throughput.encodings,
        throughput.sql,
        throughput.destinations,
        throughput.odd,
        footprint.memory,
        footprint.latency,
        footprint.commands,
        footprint.following,
    )
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog="groups:\n" + "\n".join(f"  {name:14}{group.__doc__}" for name, group in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="default: all of them")
    parser.add_argument("--records", type=int, default=2_000_000, help="the headline size; others follow from it")
    parser.add_argument("--repeat", type=int, default=5, help="runs of each side of a comparison (default: 5)")
    parser.add_argument("--seconds", type=float, default=30, help="of each case of `following` (default: 30)")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose first cell holds TEXT")
    parser.add_argument("--scratch", type=Path, default=CACHE, metavar="DIR", help="a directory on the disk to test")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    if args.records < 1000 or args.repeat < 1 or args.seconds < 1:
        parser.error("--records must be at least 1000, and --repeat and --seconds at least 1")
    return args


def describe_machine(binary: Path) -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t: ")
    return (
        f"{run(binary, '--version').stdout.strip()} on {len(os.sched_getaffinity(0))} cores of "
        f"{cpu or platform.machine()}, Linux {platform.release()}; load average {os.getloadavg()[0]:.1f} at the start."
    )


def main() -> int:
    args, binary = parse_arguments(), find_binary()
    print(describe_machine(binary))
    report = Report(args.only)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=args.scratch.resolve()) as scratch:
        bench = Bench(binary, Path(scratch), report, args.records, args.repeat, args.seconds)
        for name in args.groups or GROUPS:
            GROUPS[name](bench)
    if report.failures:
        print(f"{report.failures} cases failed", file=sys.stderr)
    return bool(report.failures)


if __name__ == "__main__":
    sys.exit(main())
