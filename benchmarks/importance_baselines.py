"""Simple rivals of InWaMaDi, on standardised tables. Each score is high for an important column."""

import numpy as np
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

NEIGHBOURS, RIDGE = 50, 0.01


def _local_covariances(x, at):
    count = min(max(NEIGHBOURS, 4 * x.shape[1]), len(x))
    near = x[NearestNeighbors(n_neighbors=count).fit(x).kneighbors(at, return_distance=False)]
    near -= near.mean(axis=1, keepdims=True)
    return near.mT @ near / count


def local_pca_normals(x, at):
    return np.linalg.eigh(_local_covariances(x, at))[1][..., 0]


def local_pca(x):
    """The mean share of each column in the local precision's diagonal, at up to 2,000 rows."""
    diagonals = np.linalg.inv(_local_covariances(x, x[:2000]) + RIDGE * np.eye(x.shape[1])).diagonal(0, 1, 2)
    return (diagonals / diagonals.sum(axis=1, keepdims=True)).mean(axis=0)


def laplacian_score(x):
    """Minus fᵀLf / fᵀDf on a graph of five neighbours with heat-kernel weights."""
    graph = kneighbors_graph(x, 5, mode="distance")
    graph.data = np.exp(-(graph.data**2) / (graph.data**2).mean())
    graph = graph.maximum(graph.T)
    degrees = np.asarray(graph.sum(axis=1))
    centred = x - (degrees * x).sum(axis=0) / degrees.sum()
    return (centred * (graph @ centred)).sum(axis=0) / (degrees * centred**2).sum(axis=0) - 1


def precision_normals(x, at):
    return np.broadcast_to(np.linalg.eigh(np.cov(x.T))[1][:, 0], at.shape)


def precision_diagonal(x):
    return np.linalg.inv(np.cov(x.T) + RIDGE * np.eye(x.shape[1])).diagonal()
