"""The languages that can be detected, and their ids in arrays.

Ids are never stored: files hold ISO 639-1 codes.
"""

UNIDENTIFIED = "und"  # ISO 639-2's code for a language that cannot be determined
# fmt: off
LANGUAGE_NAMES = {
    UNIDENTIFIED: "unidentified",
    "am": "Amharic", "ar": "Arabic", "az": "Azerbaijani", "be": "Belarusian", "bg": "Bulgarian",
    "bn": "Bengali", "bo": "Tibetan", "ca": "Catalan", "cs": "Czech", "cy": "Welsh",
    "da": "Danish", "de": "German", "dv": "Dhivehi", "el": "Greek", "en": "English",
    "es": "Spanish", "et": "Estonian", "eu": "Basque", "fa": "Persian", "fi": "Finnish",
    "fr": "French", "ga": "Irish", "gu": "Gujarati", "ha": "Hausa", "he": "Hebrew",
    "hi": "Hindi", "hr": "Croatian", "hu": "Hungarian", "hy": "Armenian", "id": "Indonesian",
    "is": "Icelandic", "it": "Italian", "ja": "Japanese", "ka": "Georgian", "kk": "Kazakh",
    "km": "Khmer", "kn": "Kannada", "ko": "Korean", "lo": "Lao", "lt": "Lithuanian",
    "lv": "Latvian", "mk": "Macedonian", "ml": "Malayalam", "mr": "Marathi", "ms": "Malay",
    "mt": "Maltese", "my": "Burmese", "nl": "Dutch", "no": "Norwegian", "or": "Odia",
    "pa": "Punjabi", "pl": "Polish", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian",
    "si": "Sinhala", "sk": "Slovak", "sl": "Slovenian", "so": "Somali", "sq": "Albanian",
    "sr": "Serbian", "sv": "Swedish", "sw": "Swahili", "ta": "Tamil", "te": "Telugu",
    "th": "Thai", "tl": "Tagalog", "tr": "Turkish", "uk": "Ukrainian", "ur": "Urdu",
    "vi": "Vietnamese", "zh": "Chinese",
}
# fmt: on
NO_LANGUAGE = 0  # the id for a text that shows no language, such as an emoji or a number
LANGUAGE_CODES = ("", *LANGUAGE_NAMES)  # by id
UNSUPPORTED_PREFIX = "text is in an unsupported language: "


def format_language(code: str) -> str:
    """Return the name and the code, as in "German (de)"."""
    return LANGUAGE_NAMES[code] if code == UNIDENTIFIED else f"{LANGUAGE_NAMES[code]} ({code})"


# The `error` of a row that is rejected for its language, by language code.
UNSUPPORTED_MESSAGES = {code: UNSUPPORTED_PREFIX + format_language(code) for code in LANGUAGE_NAMES}
