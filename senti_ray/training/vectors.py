"""Word vectors from the corpus's own text, by latent semantic analysis."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, eigsh
from threadpoolctl import threadpool_limits

PRETRAINED_STD = 0.4  # the standard deviation of trained vectors, when the network starts from them
LSA_STD, RARE_WORD_COUNT = 0.8, 30
LEARNED_STD = 0.1  # of random vectors; at PyTorch's 1, noise dominates a rare word's updates


def train_lsa(
    ids: np.ndarray, offsets: np.ndarray, word_count: int, width: int, seed: int
) -> np.ndarray:
    """Return centred float32 [word_count, width]: a truncated SVD of the word-review PPMI matrix.

    The context is a whole review, and not a window, since words of one sentiment share reviews.
    """
    shape = word_count, len(offsets) - 1
    counts = sparse.csc_array((np.ones(len(ids), np.float32), ids, offsets), shape, copy=True)
    counts.sum_duplicates()
    word, review = counts.tocoo().coords
    expected_counts = counts.sum(axis=1)[word] / len(ids) * counts.sum(axis=0)[review]
    ppmi = np.log(counts.data / expected_counts).clip(min=0)
    matrix = aslinearoperator(sparse.csr_array((ppmi, (word, review)), shape))

    rank, vectors = min(width, word_count - 1), np.zeros((word_count, width), np.float32)
    if ppmi.any():
        # An SVD would also hold a vector for each review. One thread, so that the seed fixes it.
        with threadpool_limits(1):
            eigenvalues, eigenvectors = eigsh(matrix @ matrix.T, rank, tol=0.01, rng=seed)
        vectors[:, :rank] = eigenvectors * eigenvalues.clip(min=0) ** 0.25
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)
    # A rare word's direction is mostly noise, which would let the network memorise its reviews.
    word_counts = counts.sum(axis=1)[:, None]
    return standardise_vectors(
        vectors * np.sqrt(word_counts / (word_counts + RARE_WORD_COUNT)), LSA_STD
    )


def standardise_vectors(
    vectors: np.ndarray, standard_deviation: float = PRETRAINED_STD
) -> np.ndarray:
    vectors = vectors - vectors.mean(axis=0)
    return vectors * np.float32(standard_deviation / max(vectors.std(), 1e-12))
