"""The `pennant` command.

Each subcommand is a module with `add_arguments(parser)` and `run(args, config)`. Only the one that
is called is imported, so `pennant --help` loads none of the numerical stack.
"""

import argparse
import atexit
import gc
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from pennant.service.config.secrets import secrets_withheld
from pennant.service.systems import keep_freed_memory, require_openmp, require_unix
from pennant.strategy.errors import PennantError

COMMANDS = {
    "demo": ("demo", "run the whole service on a simulated market, offline"),
    "serve": ("serve", "serve signals from a live exchange, or from stored history"),
    "follow": ("pennant.follower.command", "turn the signals into orders; a dry run by default"),
    "resume": ("resume", "release the loss limit and the brakes of the running service"),
    "check": ("check", "try the exchange, the data folder and the alerts"),
    "backtest": ("backtest", "see what the signals would have earned, after costs"),
    "tune": ("tune", "search for better settings, and test whether they beat luck"),
    "train": ("pennant.challengers.agent.command", "train a reinforcement-learning agent"),
    "lookahead": ("lookahead", "test your own plug-ins for reading the future"),
    "import": ("import_files", "read tick, candle or side-series files into the store"),
    "download": ("download", "fetch history from the exchange"),
    "data": ("data", "list what the store holds"),
    "bars": ("bars", "print a symbol's stored bars as CSV"),
    "remove": ("remove", "take a symbol or a side series out of the store"),
    "init": ("init", "write a commented config.yaml"),
}
_SERVICES = ("serve", "demo", "check")
_WRITERS = ("init", "tune")
_RUNNERS = (*_SERVICES, *_WRITERS, "backtest", "train", "lookahead", "download")
_READ_BY = {
    "strategies": _RUNNERS,
    "data": (*_RUNNERS, "bars", "import"),
    "server": (*_SERVICES, *_WRITERS, "follow"),
    "alerts": (*_SERVICES, *_WRITERS, "follow"),
    "signals": (*_SERVICES, *_WRITERS),
    "store": (*_SERVICES, *_WRITERS),
    "tune": _WRITERS,
    "risk": (*_SERVICES, *_WRITERS, "backtest"),
}
"""The commands that read each of these sections of the config, or write it to a new file."""
_CHECK_SECONDS = 57


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    # Work is spread over processes, and threads inside each would only compete with them.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    # Arrow's own allocator takes fresh pages for each read, which is slower and holds more memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The libraries make many lasting objects, and sweeping them is a tenth of a cached run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        require_unix()
        with secrets_withheld(), _giving_up() if words[0] == "check" else nullcontext():
            _run(_parser(words[0]).parse_args(words), is_program=argv is None)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (PennantError, OSError) as error:
        print(f"pennant: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


@contextmanager
def _giving_up() -> Iterator[None]:
    """The check limits its own steps, but even reading the settings can hang."""

    def give_up() -> None:
        cause = "see that --config and --data are on a disk that answers"
        print(f"pennant: the check hung; {cause}", file=sys.stderr, flush=True)
        os._exit(1)

    timer = threading.Timer(_CHECK_SECONDS, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _run(args: argparse.Namespace, is_program: bool) -> None:
    """`is_program` is false if another program, with threads of its own, has called `main`."""
    from pennant.service.config.loading import ConfigSource
    from pennant.service.patience import load_patiently
    from pennant.service.workers.fork import forking
    from pennant.strategy.settings import THRESHOLD

    if args.data.is_file():
        raise PennantError(
            f"--data names the store's folder, and {args.data} is a file; "
            "to read market data from it, use `pennant import`"
        )
    symbols = [] if args.symbols is None else [f"symbols={' '.join(args.symbols)}"]
    named = tuple(
        name.strip() for names in getattr(args, "strategy", ()) for name in names.split(",")
    )
    live = args.command == "serve" and args.replay is None
    rule = getattr(args, "own_rule", None)
    args.source = ConfigSource(
        args.config,
        args.preset,
        (*args.set, *symbols),
        live=live,
        strategies=(THRESHOLD,) if rule else named,
        runs_one=args.command in ("backtest", "tune"),
        rule=rule,
        unused=tuple(name for name, users in _READ_BY.items() if args.command not in users),
    )
    is_new = args.command == "init" and not args.upgrade  # Its config file is the one to write.
    load = replace(args.source, file=Path(os.devnull)).load if is_new else args.source.load
    config = load_patiently("a plug-in", load) if args.command in _SERVICES else load()
    for warning in config.warnings if args.command not in ("serve", "demo") else ():
        print(f"pennant: warning: {warning}", file=sys.stderr)
    fits_trees = args.source.runs_one and any(
        config.settings_of(name).model.recipe != "volatility"
        for name in config.members(named or [config.default_strategy])
    )
    if fits_trees or args.command in ("serve", "demo", "train"):
        require_openmp()
    if args.source.runs_one and is_program:
        gc.freeze()
        keep_freed_memory()
    with forking() if args.source.runs_one and is_program and not config.code else nullcontext():
        args.run(args, config)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pennant", description="Crypto trading signals. Only `follow --trade` places orders."
    )
    parser.add_argument("--version", action="version", version=version("pennant-signals"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in [chosen] if chosen in COMMANDS else COMMANDS:
        module_name, summary = COMMANDS[name]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:
            module = import_module(
                module_name if "." in module_name else f"{__name__}.{module_name}"
            )
            module.add_arguments(command)
            command.set_defaults(run=module.run)
            _add_shared_arguments(command)
    return parser


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument("--config", type=Path, metavar="FILE", help="default: ./config.yaml, if any")
    group.add_argument(
        "--data",
        type=Path,
        default=Path("pennant-data"),
        metavar="DIR",
        help="folder for all that is stored (default: %(default)s)",
    )
    # Where a command takes files or the like, a second word is one of those.
    words = 1 if parser._get_positional_actions() else "+"
    group.add_argument("--symbols", nargs=words, metavar="A,B", help="coins to use")
    group.add_argument(
        "--preset",
        choices=["paper", "spo"],
        help="run threshold as in the write-up that Pennant follows; not paper trading. It turns "
        "the guard off, except on the live market",
    )
    group.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change one setting"
    )
