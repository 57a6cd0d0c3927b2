import html
from html.entities import html5

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senti_ray.text.alphabet import get_current_alphabet
from senti_ray.text.scanner import MAX_TEXT_BYTES
from senti_ray.text.spans import find_token_spans
from senti_ray.text.tokenizer import split_tokens


def tokenize(text, alphabet=None):
    return split_tokens(pa.array([text]), alphabet or get_current_alphabet())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>A <b>good</b> film.</p>", "a good film ."),
        ("wasn&#39;t wasn&#x27;t wasn&rsquo;t wasn&#146;t wasn&amp;#39;t", "wasn't " * 5),
        ("un<EM>believ</EM>able<P>one</P><li>two<br\n/>three", "unbelievable one two three"),
        ("<a href=\"/a?b=1&c\" title='a > b' hidden>fine</a><img src=x />!", "fine !"),
        ("<!DOCTYPE html>a<!-- <b>not</b> this -->b <style>p {}</style>c", "ab c"),
        ("<script>if (a<b) bad()</script>good <script>open", "good open"),
        ("fish&nbsp;&amp; chips&lt;br /&gt;caf&eacute;", "fish & chips cafe\u0301"),
        ("[h1]Good[/h1][b]fun[/b] [url=http://a.b]here[/url] [sic]", "good fun here [ sic ]"),
        ("love it <3 <333! it&lt;3<3 </3", "love it ❤ ❤ ! it ❤ ❤ 💔"),
        ("<30 <3.5 <3% <3 Days <3gb", "< 30 < 3 . 5 < 3 % < 3 days < 3gb"),
        ("a<b and c>d <sigh> 1 < 2 <b", "a < b and c > d < sigh > 1 < 2 < b"),
        ("R&D &no; &#0; &#xD800; &amp", "r & d & no ; & # 0 ; & # xd800 ; & amp"),
    ],
)
def test_markup_is_tokenized_as_rendered(text, expected):
    assert tokenize(text) == expected.split()


def test_every_named_reference_is_its_character():
    named = {f"&{name}": value for name, value in html5.items() if name[-1] == ";"}
    text = " x ".join(name for name, value in named.items() if len(value) == 1)
    assert tokenize(text) == tokenize(html.unescape(text))


@given(st.text("ab <>&;#3/'\"é[]=", max_size=20))
def test_escaping_a_text_changes_nothing(text):
    assert tokenize(html.escape(text)) == tokenize(text)


def test_spans_point_into_the_markup():
    text = "<p>É wasn&#39;t <b>good</b> &lt;3</p>"
    actual = [text[start:end] for start, end in find_token_spans(text, get_current_alphabet())]
    assert actual == ["É", "wasn&#39;t", "good", "&lt;3"]


def test_a_model_of_format_1_reads_only_line_breaks(model):
    actual = tokenize("<b>a<br />&amp;<3", model.tokenizer.alphabet)
    assert " ".join(actual) == "< b > a & amp ; < 3"


@pytest.mark.parametrize("piece", ["<a ", '<a x="', "<!-- ", "&lt;!-- ", "&amp;", "[b ", "<3"])
def test_a_megabyte_of_markup_that_never_closes_is_read_piece_by_piece(piece):
    times = MAX_TEXT_BYTES // len(piece)
    assert tokenize(piece * times) == tokenize(piece) * times
