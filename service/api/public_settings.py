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


def public_settings_of(name: str, choice: Choice) -> tuple[dict[str, Any], list[str]]:
    """The same for one of the chosen strategies, or for their portfolio."""
    if name != PORTFOLIO:
        return public_settings(choice.settings[name])
    found = {member: public_settings(choice.settings[member]) for member in choice.capital}
    shown = {n: {"capital": choice.capital[n], **own} for n, (own, _) in found.items()}
    return {"strategies": shown}, sorted({key for _, keys in found.values() for key in keys})


def public_result(result: Result, choice: Choice) -> Result:
    shown, hidden = public_settings_of(result.strategy, choice)
    if not hidden:
        return result
    note = (
        "Plug-ins' options can hold secrets, so the settings here leave them out. If you copy "
        f"these settings, keep your own {', '.join(hidden)}."
    )
    return result.model_copy(update={"settings": shown, "notes": [*result.notes, note]})
