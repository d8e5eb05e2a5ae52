import pytest

from synth.formats.listing import split_named_in


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("data/train-00000-of-00001.parquet", "train"),
        ("annotations/instances_val2017.json", "validation"),
        ("image_info_test-dev2017.json", "test"),
        ("TestImages", "test"),
        ("trainingset/images", "train"),
        ("images/Hold-Out", "test"),
        ("train/test_tube", "train"),
        ("train_test_split/images", None),
        ("contest/latest.json", None),
    ],
)
def test_the_split_that_a_path_tells(name, split):
    assert split_named_in(name) == split
