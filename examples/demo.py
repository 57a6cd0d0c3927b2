"""Try the ready model, train on real IMDB reviews, measure on held-out ones, and bulk-score."""

import shlex
import subprocess
import sys

from imdb import HELD_OUT, TRAINING, write_reviews

EXAMPLES = "A wonderful cast.", "Not good.", "Would not buy again", "It came on Monday.", "👎"
NEXT = """
Read the scores with pandas.read_parquet("runs/demo-scores").

To go on with your own reviews (Parquet, CSV, Excel, JSON or plain text):

    source .venv/bin/activate
    senti-ray score base your-reviews.csv --output runs/your-scores
    senti-ray train your-labelled-reviews.csv --output runs/yours

If the columns have unusual names, add --text-column and --label-column.
docs/tutorial.md goes on from here."""


def run(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ senti-ray {shlex.join(words)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", "senti_ray", *words]):
        sys.exit(status)


if __name__ == "__main__":
    run("predict", "base", *EXAMPLES)
    print()
    write_reviews()
    run("train", TRAINING, "--output", "runs/demo")
    run("evaluate", "runs/demo", HELD_OUT)
    run("score", "runs/demo", TRAINING, HELD_OUT, "--output", "runs/demo-scores", "--overwrite")
    print(NEXT)
