"""A renamed field changes its stored key, and the decoder would silently ignore the old one."""

import json

import pytest

from runbooks.dumps.capture import Capture
from runbooks.engine.saved_plans.plan_file import Plan
from tests.harness import SAMPLES
from tests.stored_keys import keys_of


@pytest.mark.parametrize(("name", "stored_type"), [("capture", Capture), ("plan", Plan)])
@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_every_key_that_a_release_could_store_is_still_read(release, name, stored_type):
    released = json.loads((SAMPLES / release / "keys.json").read_text())[name]
    assert sorted(set(released) - set(keys_of(stored_type))) == []
