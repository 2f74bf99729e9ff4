import pytest

from pennant.service.config.code import find_code
from pennant.strategy.descriptions import descriptions

SOURCE = '''
import pennant
from pydantic import Field

class Base(pennant.Rule):
    period: int = 14
    """Bars to look
    back."""
    level: int = 30
    """The base's."""

class Own(Base):
    """Not a field's."""
    level: int = 20
    """Buy below this."""
    bare: int = 1
    given: int = Field(default=2, description="By its field.")

def elsewhere():
    class Own:
        bare: int = 1
        """Another class's."""
'''


@pytest.fixture
def rule(tmp_path):
    (tmp_path / "own.py").write_text(SOURCE)
    return find_code("own", "own.py:Own", tmp_path).load()


def test_a_field_is_described_by_its_own_docstring_or_else_the_inherited_one(rule):
    assert descriptions(rule) == {
        "period": "Bars to look\nback.",
        "level": "Buy below this.",
        "bare": "",
        "given": "By its field.",
    }


@pytest.mark.parametrize("edit", [lambda file: file.unlink(), lambda file: file.write_text("def")])
def test_a_file_that_has_since_been_broken_only_describes_less(rule, tmp_path, edit):
    edit(tmp_path / "own.py")
    assert descriptions(rule) == {"period": "", "level": "", "bare": "", "given": "By its field."}
