import collections

from fuzz.variants import failures


def test_random_programs_at_other_sizes_and_with_other_numbers():
    verdicts = collections.Counter()
    assert not list(failures(range(27), verdicts))
    assert verdicts["sizes: right"] > 40 and verdicts["numbers: right"]
