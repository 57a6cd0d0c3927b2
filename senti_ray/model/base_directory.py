"""The packaged directory of `base`, which also holds the current language table."""

from functools import cache
from pathlib import Path

from senti_ray.text.language_detector import LanguageTable

BASE_PATH = Path(__file__).with_name("base")
LANGUAGE_TABLE_FILE = "languages.safetensors"


@cache
def load_language_table() -> LanguageTable:
    """Return the table for newly trained models, and for models that store none."""
    return LanguageTable.from_bytes((BASE_PATH / LANGUAGE_TABLE_FILE).read_bytes())
