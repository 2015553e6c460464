import pytest

from shail.common.formatting import estimate, number, share, typeset


@pytest.mark.parametrize(
    ("found", "text"),
    [
        (number(-0.0), "0"),
        (number(0.012345), "0.0123"),
        (number(200.0), "200"),
        (number(999.97), "1,000"),
        (number(3e12), "3e+12"),
        (estimate(-154.26, 12.34), "-154.3 ± 12"),
        (estimate(500, 0), "500"),
        (share(0.99996), "99.9%"),
        (share(1), "100.0%"),
        (typeset(number(-1.5)), "−1.5"),
        (typeset(share(None)), "—"),
    ],
)
def test_numbers_read_well(found, text):
    assert found == text
