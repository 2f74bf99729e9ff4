"""`pennant init`."""

import argparse

from pennant.service.config.schema import Config
from pennant.service.config.template import render_config
from pennant.strategy.errors import PennantError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It writes to --config, and takes in any --preset, --symbols and --set."


def run(args: argparse.Namespace, config: Config) -> None:
    path = args.source.path
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(render_config(config))
    except FileExistsError:
        raise PennantError(f"{path} already exists; name another file with --config") from None
    print(f"Wrote {path}")
