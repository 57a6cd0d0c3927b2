"""Printing the results of `score` and `inspect`."""

from typing import Any

from senti_ray.text.languages import format_language


def print_scoring(result: dict[str, Any]) -> None:
    print(f"{result['rows']:,} rows are in {result['output']}")
    print(f"Model      {result['model']} ({result['model_id']})")
    for model_id, row_count in result["models"].items():
        if model_id != result["model_id"]:
            print(f"  {row_count:,} rows keep the scores of {model_id}")
    print(f"Scored     {result['scored']:,}")
    for label, row_count in result["labels"].items():
        print(f"  {label}: {row_count:,} ({row_count / max(result['scored'], 1):.1%})")
    print(f"Set aside  {result['set_aside']:,}")
    for reason, row_count in result["errors"].items():
        print(f"  {reason}: {row_count:,}")
    for reason in result["bad_files"].values():
        print(f"  a whole file: {reason}")
    for column, cell_count in result.get("protected_cells", {}).items():
        print(
            f"Changed    {cell_count:,} cell(s) of {column!r} got an apostrophe, so that a "
            "spreadsheet does not run them. For a program, use --exact-csv."
        )
    if languages := result.get("unsupported_languages"):
        _print_language_warning(languages)
    if result["unknown_words_flagged"]:
        print(f"Warning    {result['unknown_share']:.1%} unknown tokens, far more than in training")
    row_count, seconds = result["rows_this_run"], result["seconds"]
    print(f"This run   {row_count:,} rows in {seconds:.1f} s ({row_count / seconds:,.0f} a second)")


def _print_language_warning(row_counts: dict[str, int]) -> None:
    counts = ", ".join(f"{format_language(code)} {count:,}" for code, count in row_counts.items())
    print(
        f"Warning    {sum(row_counts.values()):,} rows are in a language that their model was not "
        f"trained on, and their scores are unreliable: {counts}. Train it again to have such rows "
        "set aside."
    )


def print_inspection(result: dict[str, Any]) -> None:
    unlabelled = [f"{result['unlabelled_rows']:,} with no label"] if result["labels"] else []
    lines = {
        "Format": [f"{kind} ({files:,} file(s))" for kind, files in result["formats"].items()],
        "Columns": [f"{name!r} ({kind})" for name, kind in result["columns"].items()],
        "Chosen": [result["chosen"]],
        "Rows": [
            f"{result['rows']:,}",
            f"{result['unscorable_rows']:,} with no usable text",
            *unlabelled,
        ],
        "Labels": [f"{label!r} {rows:,}" for label, rows in result["labels"].items()],
        "Tokens": [f"{name} {tokens:,}" for name, tokens in result["tokens"].items()],
        "Duplicates": [f"{result['duplicates']:,} rows repeat an earlier text"],
    }
    for title, items in lines.items():
        print(f"{title:12}{'; '.join(items) or 'none'}")
    for note in result["notes"]:
        print(note)
