from senti_ray.errors import InputError, Message, Parameter
from senti_ray.serving.error_messages import (
    format_for_http,
    remove_unusable_advice,
    serialize_parts,
)

FIELD_NAMES = {"encoding", "exact_csv"}


def test_a_parameter_is_a_field_of_the_request_or_else_a_python_keyword():
    parameters = [Parameter("encoding", "cp1252"), Parameter("exact_csv", True)]
    message = Message("{}: {}, {} or {}.", "--encoding", *parameters, Parameter("overwrite", True))
    assert format_for_http(InputError(message), FIELD_NAMES) == (
        "--encoding: encoding=cp1252, exact_csv=true or senti_ray.score(overwrite=True)."
    )


def test_advice_that_the_request_cannot_follow_is_removed():
    error = InputError(Message("Row 2 is corrupt. Use {keep}. Set {encoding}. {output} helps too."))
    assert serialize_parts(remove_unusable_advice(error, FIELD_NAMES)) == [
        "Row 2 is corrupt. ",
        "Set ",
        {"parameter": "encoding", "value": None},
        ".",
    ]


def test_the_first_sentence_and_plain_messages_are_kept():
    for message in Message("{keep} is empty."), "It is empty. Use --keep.":
        assert remove_unusable_advice(InputError(message), FIELD_NAMES) == message
