"""`senti-ray calibrate` as an entry point for `ray job submit`. It takes the same arguments."""

from senti_ray.cli.job import main

if __name__ == "__main__":
    main("calibrate")
