import logging
import re

import pytest

from layerprof.base.log import log_duration


def test_a_failed_block_is_logged_and_its_error_propagates(caplog):
    caplog.set_level(logging.DEBUG, "layerprof")
    with pytest.raises(KeyError), log_duration(logging.getLogger("layerprof.test"), "100% %d"):
        raise KeyError
    (message,) = caplog.messages
    assert re.fullmatch(r"100% %d failed after [\d.]+ \w?s", message)
