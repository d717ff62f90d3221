"""The manual's examples, so that tests run exactly what it shows."""

import re

from tests.lab.shell import CHECKOUT


def example(page, name):
    """The fenced block that follows `<!-- test: NAME -->` in docs/PAGE."""
    text = (CHECKOUT / "docs" / page).read_text()
    (block,) = re.findall(rf"(?ms)^<!-- test: {re.escape(name)} -->\n```\w*\n(.*?)^```$", text)
    return block
