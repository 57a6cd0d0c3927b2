"""Runs the compiled scanners on random bytes: `python -m tests.readers.fuzz_scanners SEED COUNT`.

With NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, an out-of-bounds index raises IndexError.
"""

import random
import sys

import numpy as np
import pyarrow as pa

import senti_ray
from senti_ray.readers.csv import CsvDialect
from senti_ray.readers.text import LineParser
from senti_ray.text import scanner
from senti_ray.text.alphabet import get_current_alphabet
from senti_ray.text.tokenizer import Rules, Tokenizer, split_tokens

CSV_FRAGMENTS = [*'a,\t"\\\r\n é\x00\ufeff', '""', '\\"', "\r\n", "__label__"]
TEXT_FRAGMENTS = [
    *"<>&[]/;#=!-'\"\\ 3ax.\n\r\x00é好👍\ufdfa\u0301\u200d\U0010ffff",
    *("<br", "<a href=", "<script", "</script>", "<style>", "<!--", "-->", "<![CDATA[", "<?", "</"),
    *("&amp", "&#", "&#x", "1114112", "D800", "[url=", "[/b]", "<3", "</3", " days", "\\n", "n't"),
    *("good", "goodness", "a" * 60, "9" * 30, "\ufdfa" * 40),
]
INVALID_UTF8 = [
    b"\xff",
    b"\xc3",
    b"\xe5\xa5",
    b"\xf0\x9f\x91",
    b"\x80",
    b"\xed\xa0\x80",
    b"\xf7\xbf",
]


def generate_bytes(generator, fragments):
    return b"".join(generator.choices(fragments, k=generator.randrange(14)))


def check_record_parser(parser, content, split_offset):
    """The scan and the parse agree on the row count, wherever a chunk ends."""
    data = np.frombuffer(content, np.uint8)
    first = parser.scan(data[:split_offset], 0, False)
    second = parser.scan(data[first.size :], first.size, True)
    assert first.size + second.size == len(data), content
    for scan, chunk in (first, data[: first.size]), (second, data[first.size :]):
        if scan.row_count:
            table, malformed = parser.parse(chunk, 0, ["text"])
            table.validate(full=True)
            assert len(table) + len(malformed) == scan.row_count, (parser, content, split_offset)


def fuzz_record_scanners(generator, count):
    fragments = [fragment.encode() for fragment in CSV_FRAGMENTS]
    for _ in range(count):
        content = generate_bytes(generator, fragments)
        names = ["text", "b", "c"][: generator.randint(1, 3)]
        schema = pa.schema((name, pa.string()) for name in names)
        flags = generator.choices([False, True], k=3)
        dialect = CsvDialect(schema, generator.choice(",\t"), flags[0], flags[1], all(flags[1:]))
        for parser in dialect, LineParser(*flags[:2]):
            check_record_parser(parser, content, generator.randint(0, len(content)))


def fuzz_tokenizer(generator, count):
    alphabet = get_current_alphabet()
    tokenizer = Tokenizer(alphabet, ["good", "a", "好"], Rules(shortest_prefix=3))
    base = senti_ray.load("base")
    fragments = [fragment.encode() for fragment in TEXT_FRAGMENTS]
    for _ in range(count // 4):
        pool = generator.choice([fragments, fragments + INVALID_UTF8])
        texts = [generate_bytes(generator, pool) for _ in range(4)]
        encoded = tokenizer.encode(pa.array(texts, pa.binary()))
        assert len(split_tokens(pa.array(texts, pa.binary()), alphabet)) == len(encoded.ids), texts
        base.detect_languages(pa.array(texts, pa.binary()))
        for text, fault in zip(texts, encoded.faults, strict=True):
            is_valid = text.decode(errors="ignore").encode() == text
            if not fault:
                data = np.frombuffer(text, np.uint8)
                scanner.decode_visible_characters(data, alphabet.tables)
                scanner.find_token_ends(data, alphabet.tables, alphabet.longest_folding)
            assert not is_valid or fault != scanner.NOT_UTF8, text


if __name__ == "__main__":
    seed, count = map(int, sys.argv[1:])
    fuzz_record_scanners(random.Random(seed), count)
    fuzz_tokenizer(random.Random(seed), count)
