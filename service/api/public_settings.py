"""A strategy's settings as a client may see them."""

from typing import Any

from pennant.service.backtests.choice import Choice
from pennant.strategy.exits import EXITS
from pennant.strategy.results.result import Result
from pennant.strategy.rules import RULES
from pennant.strategy.settings import PORTFOLIO, Settings


def public_settings(settings: Settings) -> tuple[dict[str, Any], list[str]]:
    """Without the options of users' code, which may hold an API key; and those options' keys."""
    shown, hidden = settings.model_dump(mode="json"), []
    model = shown["model"]
    places = {f"{name}.options": shown[name]["options"] for name in ("model", "rule", "exit")}
    places |= {f"model.features.{name}": own for name, own in model["features"].items()}
    places |= {f"gates.{name}": own for name, own in shown["gates"].items()}
    built_in = {
        "rule.options": RULES.get(settings.rule.entry),
        "exit.options": EXITS.get(settings.exit.kind),
    }
    for place, options in places.items():
        part = built_in.get(place)
        for key in options.keys() - (part.model_fields if part else ()):
            del options[key]
            hidden.append(f"{place}.{key}")
    return shown, sorted(hidden)


def public_result(result: Result, choice: Choice) -> Result:
    blended = result.strategy == PORTFOLIO
    members = choice.capital if blended else [result.strategy]
    found = {name: public_settings(choice.settings[name]) for name in members}
    if not (hidden := sorted({key for _, keys in found.values() for key in keys})):
        return result
    if blended:
        shown = {"strategies": {n: {"capital": choice.capital[n], **found[n][0]} for n in found}}
    else:
        shown = found[result.strategy][0]
    note = (
        "Plug-ins' options can hold secrets, so the settings here leave them out. If you copy "
        f"these settings, keep your own {', '.join(hidden)}."
    )
    return result.model_copy(update={"settings": shown, "notes": [*result.notes, note]})
