"""A strategy's settings as a client may see them."""

from typing import Any

from pennant.strategy.exits import EXITS
from pennant.strategy.rules import RULES
from pennant.strategy.settings import Settings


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
