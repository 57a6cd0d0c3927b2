"""The usual baselines with few labels or none. A polarity above 0 means positive."""

import tempfile

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import senti_ray

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
NLPTOWN = "nlptown/bert-base-multilingual-uncased-sentiment"


def get_label_polarities(labels):
    """Return -1, 0 or 1 for each of `labels` labels, ordered from negative to positive."""
    return np.sign(np.arange(labels) - (labels - 1) / 2)


def load_polarity_scorer(name):
    model = senti_ray.load(name)
    return lambda texts: model.predict_proba(texts) @ get_label_polarities(len(model.labels))


def load_vader():
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    analyser = SentimentIntensityAnalyzer()
    return lambda texts: np.array([analyser.polarity_scores(text)["compound"] for text in texts])


def fit_tfidf(table, scoring=None):
    """Balanced logistic regression on 1- and 2-grams. With `scoring`, its penalty is tuned."""
    classifier = LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=300)
    if scoring:
        classifier = GridSearchCV(classifier, {"alpha": [0.01, 0.1, 1]}, scoring=scoring, cv=3)
    vectoriser = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    return make_pipeline(vectoriser, classifier).fit(table.text, table.label)


def fit_fasttext(table, epoch=5):
    import fasttext

    def split_punctuation(texts):
        apart = texts.str.lower().str.replace(r"([^\w\s'])", r" \1 ", regex=True)
        return apart.str.split().str.join(" ")

    table = table.sample(frac=1, random_state=0)  # it learns in the order given
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("\n".join("__label__" + table.label + " " + split_punctuation(table.text)))
        file.flush()
        options = {"wordNgrams": 2, "dim": 10, "lr": 0.3, "thread": 1, "verbose": 0}
        model = fasttext.train_supervised(file.name, epoch=epoch, **options)

    def score_polarity(texts):
        labels, _ = model.predict(split_punctuation(texts).tolist())
        return np.array([1 if label[0].endswith("positive") else -1 for label in labels])

    return score_polarity
