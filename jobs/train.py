"""`senti-ray train` as an entry point for `ray job submit`. It takes the same arguments."""

import sys

from senti_ray.cli.app import app

if __name__ == "__main__":
    app(["train", *sys.argv[1:]], prog_name="senti-ray")
