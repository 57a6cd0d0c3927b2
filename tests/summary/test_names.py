from hypothesis import given
from hypothesis import strategies as st

from senti_ray.summary.names import abbreviate_names

PREFIX = "Acme Professional Stainless Steel Cordless Electric Kettle with Filter"


def test_long_names_keep_the_words_in_which_they_differ():
    variants = "1.7L Red", "1.7L Black", "1.2L Red"
    names = [f"{PREFIX} {variant}" for variant in variants]
    expected = [f"Acme Pr…{variant}" for variant in variants]
    assert list(abbreviate_names(names, 22).values()) == expected


def test_long_names_without_spaces_keep_their_ends():
    names = [f"https://shop.example.com/products/kettles/{code}" for code in ("A17", "B17")]
    assert list(abbreviate_names(names, 22).values()) == ["https:/…A17", "https:/…B17"]


@given(st.sets(st.text("ab …", max_size=30).map(lambda suffix: PREFIX + suffix), max_size=8))
def test_distinct_names_get_distinct_abbreviations(names):
    assert len(set(abbreviate_names(names, 22).values())) == len(names)
