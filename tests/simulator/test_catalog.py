"""From an operator's names and options to worlds."""

import pytest

from shail_simulator.catalog import find_builders


@pytest.mark.parametrize(("operator", "shown"), [({}, "1"), ({"density": "2.5"}, "")])
def test_a_domain_shows_a_default_only_while_it_holds(operator, shown):
    [option] = find_builders(["driving"], operator)["driving"]({}).environment.options
    assert (option.name, option.default_value) == ("density", shown)
