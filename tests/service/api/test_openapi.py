import subprocess
import sys
from pathlib import Path

from pennant.service.api.examples import PORTFOLIO
from pennant.service.schemas import Portfolio


def test_the_example_is_a_valid_reply(shared):
    reply = shared.client.get("/openapi.json").json()["paths"]["/portfolio"]["get"]["responses"]
    assert reply["200"]["content"]["application/json"]["example"]["orders"]
    assert Portfolio(**PORTFOLIO).model_dump(mode="json", exclude_unset=True) == PORTFOLIO


def test_schemathesis_finds_no_server_error_and_no_reply_off_the_spec(
    served, pytestconfig, monkeypatch
):
    # In a new folder, Hypothesis would spend a second on its tables of Unicode.
    monkeypatch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", str(pytestconfig.rootpath / ".hypothesis"))
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run"]
    command += [f"{served.server.url}/openapi.json", "--checks", checks, "--seed", "1"]
    command += [
        "--max-examples",
        "15",
        "--request-timeout",
        "120",
        "--generation-database",
        ":memory:",
    ]
    # A stream never ends, and has tests of its own.
    command += ["--exclude-path", "/signals/stream", "--phases", "examples,coverage,fuzzing"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout
    routes = sum(map(len, served.client.get("/openapi.json").json()["paths"].values()))
    assert f"Tested: {routes - 1}" in run.stdout


def test_every_field_and_parameter_has_a_description(shared):
    document = shared.client.get("/openapi.json").json()
    described = {
        f"{name}.{field}": about.get("description")
        for name, schema in document["components"]["schemas"].items()
        for field, about in schema.get("properties", {}).items()
    }
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            described[f"{method} {path}"] = route.get("description")
            for one in route.get("parameters", ()):
                described[f"{method} {path}: {one['name']}"] = one.get("description")
    assert {"Result.verdict", "Check.sentence", "get /backtest: start"} <= described.keys()
    missing = [name for name, text in described.items() if not text]
    assert not missing, " ".join(missing)
