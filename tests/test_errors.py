import copy
import json
import pickle

import pytest

from senti_ray.errors import (
    CorruptFileError,
    InputError,
    Message,
    Parameter,
    UnusableGpuError,
    format_message,
)


def format_in_brackets(message):
    return format_message(message, lambda parameter: f"[{parameter}]")


def test_a_message_is_a_string_in_python_spelling():
    message = Message("{workers} is {:,}, not {!r}. Use {}.", 1000, "x", Parameter("device", "cpu"))
    expected = "workers is 1,000, not 'x'. Use device='cpu'."
    assert message == str(InputError(message)) == json.loads(json.dumps(message)) == expected
    assert format_in_brackets(message) == "[workers] is 1,000, not 'x'. Use [device='cpu']."


def test_values_and_plain_strings_are_never_parsed():
    text = "{output} --output {}"
    assert format_in_brackets(Message("{keep}: {}", text) + text) == f"[keep]: {text}{text}"
    assert format_in_brackets(InputError(text)) == text
    assert format_in_brackets(OSError(2, "missing")) == "[Errno 2] missing"


def test_nested_and_concatenated_messages_keep_their_parameters():
    error = InputError(Message("Set {encoding}."))
    assert format_in_brackets("a.csv: " + Message("{}", error) + "!") == "a.csv: Set [encoding].!"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_errors_keep_their_parameters_and_attributes_when_copied(clone):
    error = clone(CorruptFileError(Message("{} {encoding}", "{"), "a.csv"))
    assert (format_in_brackets(error), error.file) == ("{ [encoding]", "a.csv")
    gpu_error = UnusableGpuError("no\ndriver.")
    assert (str(clone(gpu_error)), clone(gpu_error).reason) == (str(gpu_error), "no driver")


def test_a_value_without_a_field_is_rejected():
    with pytest.raises(TypeError, match="fewer fields"):
        Message("{workers}", 1)
