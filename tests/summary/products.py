"""Synthetic scores of three products over three months. In March the kettle's lid leaks."""

import random

import pandas as pd

COMPLAINTS = ["it stopped working", "the handle broke", "the cord is too short"]
PRAISE = ["it is easy to clean", "it works great", "it looks nice"]
PREFIXES = ["", "Well, ", "After a week ", "I got the Acme Pro and ", "Bought it in town; "]
SUFFIXES = [".", "!", ", as I told my son.", " and that is that.", ".<br /><br />Three weeks now."]
SCORE_COLUMNS = {
    "confidence": 0.9,
    "prob_negative": 0.5,
    "prob_neutral": 0.0,
    "prob_positive": 0.5,
    "unknown_share": 0.0,
    "model_id": "m",
}


def make_text(generator, clause):
    return generator.choice(PREFIXES) + clause + generator.choice(SUFFIXES)


def make_scores(rows_per_cell=100, seed=0):
    generator, records = random.Random(seed), []

    def add_review(product, month, label, clause):
        text = make_text(generator, clause)
        records.append((text, product, f"2024-{month:02}-{generator.randint(1, 28):02}", label))

    for product in "kettle", "toaster", "blender":
        for month in 1, 2, 3:
            for row_index in range(rows_per_cell):
                if row_index % 5 == 0:
                    add_review(product, month, "negative", generator.choice(COMPLAINTS))
                elif (product, month) == ("kettle", 3) and row_index % 5 < 3:
                    add_review(product, month, "negative", "the lid leaks")
                else:
                    add_review(product, month, "positive", generator.choice(PRAISE))
    for _ in range(5):
        add_review("whisk", 3, "negative", generator.choice(COMPLAINTS))
    generator.shuffle(records)
    frame = pd.DataFrame(records, columns=["text", "product", "date", "predicted_label"])
    return frame.assign(**SCORE_COLUMNS)


def make_reviews():
    return make_scores()[["text", "product", "date"]]


def make_history(**counts_by_product):
    """Each argument maps a month of 2024 to (complaint count, review count)."""
    generator, records = random.Random(0), []
    for product, counts_by_month in counts_by_product.items():
        for month, (complaint_count, row_count) in counts_by_month.items():
            for row_index in range(row_count):
                is_complaint = row_index < complaint_count
                text = make_text(
                    generator, generator.choice(COMPLAINTS if is_complaint else PRAISE)
                )
                label = "negative" if is_complaint else "positive"
                records.append((text, product, f"2024-{month:02}-02", label))
    frame = pd.DataFrame(records, columns=["text", "product", "date", "predicted_label"])
    return frame.assign(**SCORE_COLUMNS)


def make_steady_counts(last_month, complaint_count=20, row_count=100):
    return dict.fromkeys(range(1, last_month + 1), (complaint_count, row_count))


def get_phrases(record, polarity="complaints"):
    return [phrase["phrase"] for phrase in record[polarity]]
