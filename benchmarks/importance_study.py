"""InWaMaDi's accuracy beside its baselines: python -m benchmarks.importance_study [normals|columns|images]."""

import sys

import numpy as np
from fisherlab.numeric import InWaMaDi
from scipy.stats import rankdata

from . import importance_baselines as baselines
from . import importance_tasks as tasks
from .timing import header, row

SEEDS = (1, 2, 3)


def auroc(truth, scores):
    """The mean over rows, with ties counted as half."""
    truth = np.atleast_2d(truth)
    ranks, hits = rankdata(np.broadcast_to(scores, truth.shape), axis=1), truth.sum(axis=1)
    return np.mean(((ranks * truth).sum(axis=1) - hits * (hits + 1) / 2) / (hits * (truth.shape[1] - hits)))


def _means(scores):
    return [f"{mean:.3f}" for mean in np.mean(scores, axis=0)]


def normals():
    header("mean \\|cos\\| with the normal", "mixture", "flow", "local PCA", "precision matrix")
    for setting, options in (
        ("", {"extra": 0}),
        (", 8 noise columns", {}),
        (", 8 noise columns, rotated", {"rotated": True}),
    ):
        for name in ("circle", "sphere", "roll"):
            scores = []
            for seed in SEEDS:
                x, held_out, truth = tasks.normals_task(name, seed, **options)
                found = [
                    InWaMaDi(m, random_state=seed).fit(x).directions(held_out) for m in ("mixture", "flow")
                ]
                found += [baselines.local_pca_normals(x, held_out), baselines.precision_normals(x, held_out)]
                scores.append([abs((each * truth).sum(axis=1)).mean() for each in found])
            row(name + setting, *_means(scores))


def columns():
    header("AUROC of informative columns", "mixture", "local PCA", "Laplacian score", "precision diagonal")
    rivals = (baselines.local_pca, baselines.laplacian_score, baselines.precision_diagonal)
    for task, setting, names in (
        (tasks.columns_task, " among 50 others", ("circle", "moons", "helix", "roll")),
        (tasks.real_task, " with shuffled copies", ("wine", "breast_cancer", "digits")),
    ):
        for name in names:
            scores = []
            for seed in SEEDS:
                x, truth = task(name, seed)
                found = [
                    InWaMaDi(random_state=seed).fit(x).feature_importances_,
                    *(rival(x) for rival in rivals),
                ]
                scores.append([auroc(truth, each) for each in found])
            row(name.replace("_", " ") + setting, *_means(scores))


def images(sources=("MNIST", "Fashion-MNIST")):
    header(
        "AUROC of foreground pixels",
        "InWaMaDi",
        "mean image",
        "inverse variance",
        "worst class",
        "least lead",
    )
    for source in sources:
        for background in ("noise", "photographs"):
            classes = []
            for label in range(10):
                scores = []
                for seed in SEEDS:
                    x, truth = tasks.images_task(source, label, background, seed)
                    found = [
                        InWaMaDi(random_state=seed).fit(x).importances(x[:500]),
                        x.mean(axis=0),
                        -x.var(axis=0),
                    ]
                    scores.append(
                        [auroc(truth[:500].reshape(-1, 784), each.reshape(-1, 784)) for each in found]
                    )
                classes.append(np.mean(scores, axis=0))
            ours, *rivals = np.transpose(classes)
            lead = (ours - np.max(rivals, axis=0)).min()
            row(f"{source} on {background}", *_means(classes), f"{ours.min():.3f}", f"{lead:+.3f}")


def main(parts=()):
    for part in (normals, columns, images):
        if not parts or part.__name__ in parts:
            part()
            print()


if __name__ == "__main__":
    main(sys.argv[1:])
