import re

import pytest
from lazuli._cli.main import main


def test_the_demo_shows_losses_times_and_counters(capsys):
    main(["demo", "--steps", "3"])
    shown = capsys.readouterr().out
    assert len(re.findall(r"(eager|lazy) .*[▁-█]{3}.*→.* s .* ms", shown)) == 4
    assert shown.count("fallbacks         none") == 2


def test_a_bad_count_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["demo", "--steps", "0"])
    assert "positive whole number" in capsys.readouterr().err
