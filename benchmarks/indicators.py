"""What each indicator is worth: at finding errors and foreign inputs, and at predicting the smallest attack.

Nothing is timed. The text part reads NLTK's corpora product_reviews_1 and subjectivity from NLTK_DATA.
"""

import os
import re
from pathlib import Path

import numpy as np
from fisherlab.numeric import Pullback, detection
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from .timing import header, row
from .trained import SETS, cnn, test_set

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TASKS = ("errors (AUROC)", "foreign inputs (AUROC)", "smallest attack (Spearman)")


def scored(found, labels, foreign, budgets):
    """`found` and `foreign` hold the fields of analyses. The first inputs have the attacks' budgets."""
    own, other = detection.indicators(found), detection.indicators(foreign)
    count = len(other["entropy"])
    mixed = {name: np.r_[values[:count], other[name]] for name, values in own.items()}
    return np.mean(found["prediction"] == labels), (
        detection.finding(own, found["prediction"] != labels),
        detection.finding(mixed, np.arange(2 * count) >= count),
        detection.predicting({name: values[: len(budgets)] for name, values in own.items()}, -budgets),
    )


def images(name, seed):
    net, (x, labels) = Pullback(cnn(name, seed)), (part.numpy() for part in test_set(name))
    foreign = test_set(next(other for other in SETS if other != name))[0][:1000].numpy()
    found, foreign = (net.analyze(part.astype(float))._asdict() for part in (x, foreign))
    return scored(found, labels, foreign, net.smallest_attack(x[:500], (0, 1)).epsilon)


def sentences():
    """Review sentences whose opinions all have one sign, against sentences from film plots."""
    corpora, generator = Path(os.environ["NLTK_DATA"]) / "corpora", np.random.default_rng(0)
    lines = (
        line
        for file in sorted((corpora / "product_reviews_1").glob("*_*.txt"))
        for line in file.read_text("utf-8").splitlines()
    )
    marked = (
        (set(re.findall(r"\[([+-])\d", line.partition("##")[0])), line.partition("##")[2]) for line in lines
    )
    reviews = [(text, "+" in signs) for signs, text in marked if len(signs) == 1 and text]
    texts, labels = zip(*(reviews[i] for i in generator.permutation(len(reviews))[:1000]), strict=True)
    plots = generator.choice(
        (corpora / "subjectivity/plot.tok.gt9.5000").read_text("utf-8").splitlines(), 400, replace=False
    )
    model, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(SENTIMENT),
        AutoTokenizer.from_pretrained(SENTIMENT),
    )
    net = Pullback(model, layer="distilbert.embeddings.word_embeddings")

    def by_length(texts, measure):
        tokens = tokenizer(list(texts)).input_ids
        lengths = np.array([len(ids) for ids in tokens])
        parts = [measure(np.array([ids for ids in tokens if len(ids) == n])) for n in np.unique(lengths)]
        back = np.argsort(np.argsort(lengths, kind="stable"))
        return {name: np.concatenate([part[name] for part in parts])[back] for name in parts[0]}

    found, foreign = (by_length(part, lambda x: net.analyze(x)._asdict()) for part in (texts, plots))
    budgets = by_length(texts[:150], lambda x: {"epsilon": net.smallest_attack(x).epsilon})["epsilon"]
    return scored(found, np.array(labels), foreign, budgets)


def show(name, runs):
    """The mean over the runs and its range; for one run, its bootstrap interval."""
    for task, tables in zip(TASKS, zip(*(run[1] for run in runs), strict=True), strict=True):
        cells = []
        for indicator in tables[0]:
            scores = [table[indicator] for table in tables]
            values = [score.get("auroc", score.get("spearman")) for score in scores]
            low, high = (min(values), max(values)) if len(runs) > 1 else scores[0]["interval"]
            wins = indicator not in detection.BASELINES and all(
                lead[1] > 0 for s in scores for lead in s["lead"].values()
            )
            cells.append(f"{'**' * wins}{np.mean(values):.2f}{'**' * wins} ({low:.2f} to {high:.2f})")
        row(f"{name}, {np.mean([run[0] for run in runs]):.1%}", task, *cells)


def main():
    header(
        "data, accuracy",
        "task",
        "boundary distance",
        "top eigenvalue",
        "trace",
        "rotation rate",
        "entropy",
        "margin",
    )
    for name in SETS:
        show(name, [images(name, seed) for seed in range(3)])
    if "NLTK_DATA" in os.environ:
        show("reviews", [sentences()])
