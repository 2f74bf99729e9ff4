"""The manual's code parses, and its links and settings exist. tests/docs runs the other pages."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from pennant.service.cli import _parser, main
from pennant.service.config.keys import FIELDS
from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from tests.docs.pages import CHECKOUT, PAGES, SHELLS, blocks

each_page = pytest.mark.parametrize("page", PAGES)


def test_the_page_on_python(store):
    names = {"__name__": "notebook"}
    for block in blocks("docs/python.md"):
        exec(block.code, names)
    assert len(names["trades"]) > 0
    assert 0 < names["run"].luck < 1


def test_the_page_on_writing_a_strategy(store, plugins_on_this_thread, capsys):
    for block in blocks("docs/own-strategy.md"):
        if block.language != "sh":
            Path(block.file).write_text(block.code)
        for command in block.commands:
            assert main([*command.split()[1:], "--set=compute.workers=1"]) == 0
    output = capsys.readouterr().out
    assert "no look-ahead found in rising, bracket, weekdays" in output
    assert "No verdict" not in output
    assert "Trials over the search" in output


def parse(command):
    words = shlex.split(command.removesuffix("&"), comments=True)
    program = Path(words[0]).name
    if program == "pennant" and words[1] != "train":  # That needs an extra, and tests/docs runs it.
        args = _parser(words[1]).parse_args(words[1:])
        if not (args.config or getattr(args, "strategy", None)):
            ConfigSource(Path(os.devnull), args.preset, tuple(args.set)).load()
    elif program == "make":
        subprocess.run([*words, "-n"], cwd=CHECKOUT, check=True, capture_output=True)
    for word in words:
        if re.match(r"(benchmarks|deploy|examples|tests)[/.]\w", word):
            path = word if "/" in word else word.replace(".", "/")
            assert (CHECKOUT / path).exists() or (CHECKOUT / f"{path}.py").exists(), command


@each_page
def test_every_block_parses_whether_or_not_it_is_run(page):
    for block in blocks(page):
        assert block.language in (*SHELLS, "python", "yaml", "json", "text"), block.code
        if block.language == "python":
            compile(block.code, page, "exec")
        elif block.language == "yaml" and "plugins:" not in block.code:
            Path("config.yaml").write_text(block.code)
            ConfigSource().load()
        elif block.commands:
            subprocess.run(["bash", "-n"], input="\n".join(block.commands), text=True, check=True)
            for command in block.commands:
                parse(command)


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    source = CHECKOUT / page
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text()):
        target = source.parent / path if path else source
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


@each_page
def test_every_setting_that_is_named_exists(page):
    for section, key in re.findall(r"`([a-z]+)\.([a-z_]+)[`=:.]", (CHECKOUT / page).read_text()):
        group = getattr(Config.model_fields.get(section), "annotation", None)
        known = {one.split(".")[1] for one in FIELDS if one.startswith(f"{section}.")}
        if known := known or getattr(group, "model_fields", None):
            assert key in {*known, "py", "png", "binance"}, f"{section}.{key}"


def test_the_readme_leads_to_every_page():
    readme = (CHECKOUT / "README.md").read_text()
    assert [page for page in PAGES if page.startswith("docs/") and page not in readme] == []
