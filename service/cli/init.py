"""`pennant init`."""

import argparse
import shutil
from itertools import count
from pathlib import Path

from pennant.service.config.keys import merged
from pennant.service.config.schema import Config
from pennant.service.config.template import HEADER, render_config
from pennant.service.config.yaml_text import read_yaml
from pennant.service.migrations.config_file import guard_lines
from pennant.service.migrations.journal_formats import DEFAULT_LINES
from pennant.strategy.errors import PennantError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--upgrade",
        action="store_true",
        help="rewrite a file of an earlier version in today's layout, and keep a backup",
    )
    parser.epilog = "It writes to --config, and takes in any --preset, --symbols and --set."


def run(args: argparse.Namespace, config: Config) -> None:
    path = args.source.path
    if args.upgrade:
        _upgrade(path, config)
        return
    text = render_config(config)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise PennantError(
            f"{path} already exists; name another file with --config, or add --upgrade"
        ) from None
    print(f"Wrote {path}")


def _upgrade(path: Path, config: Config) -> None:
    """Only keys are printed, since a value may be a secret. Both files keep the old permissions."""
    plugins = merged({}, read_yaml(path)).get("plugins") or {}
    is_old = HEADER.encode() not in path.read_bytes()
    guarded = guard_lines(config) * is_old
    for line in guarded:
        config = config.with_changes(line.split(".")[1], {"guard.enabled": True})
    text = render_config(config.model_copy(update={"plugins": config.plugins | plugins}))
    names = (f"{path.name}.bak{number or ''}" for number in count())
    backup = next(one for one in map(path.with_name, names) if not one.exists())
    backup.touch(0o600, exist_ok=False)
    shutil.copy2(path, backup)
    path.write_text(text, encoding="utf-8")
    print(f"Upgraded {path}. The old file, with your comments, is {backup}")
    for line in guarded:
        print(f"Added {line}, which was the default for any rule")
    if "default_strategy" not in config.model_fields_set:
        print(
            "default_strategy is left for you to set, and `pennant serve` will not go on with an "
            "earlier release's journal until you do. Add one of these lines:\n" + DEFAULT_LINES
        )
