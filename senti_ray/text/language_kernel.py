"""The compiled loops of language detection: naive Bayes over words, with trigrams as a fallback.

Stored models reject rows by these loops, so the hashes and the arithmetic must never change.
Numba renews its cache only when this file changes, so an edit in scanner.py needs one here.
All scores are log-likelihoods in units of 1/8 nat.
"""

import numpy as np
from numba import int64, njit, uint64

from senti_ray.text.alphabet import CODE_POINT, SPACE
from senti_ray.text.scanner import Tables, allocate_scratch, scan_text

BUCKET_BITS = 16
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
WORD_SEED, TRIGRAM_SEED, SCRIPT_SEED = 1, 2, 3
FIRST_NON_LATIN = 0x370  # Greek starts here
SCRIPT_BLOCK_BITS = 4  # a script is looked up by blocks of 16 code points
MAX_CACHED_TOKENS, MAX_WORDS = 48, 24  # from the start of a text, for the first and second pass
MAX_TRIGRAM_WORDS = 3  # trigrams cost eight times what a word does
SMALL_DEFICIT = 32  # a token's deficit below this counts a third in the first pass
MAX_WORD_LENGTH = 40  # code points

UNIDENTIFIED_INDEX = 0  # among a table's languages
UNDETECTED = -1
# The kinds of token. A known word is in the table, or in a script that is.
UNCACHED, NOT_A_WORD, UNKNOWN_WORD, KNOWN_WORD = range(4)

# A hash table from a feature to its weights: each bucket's first entry, and the entries. An entry
# is a uint32: the low 16 bits of the feature's hash, a language index, and a weight in 8 bits each.
Features = tuple[np.ndarray, np.ndarray]
Workspace = tuple[np.ndarray, np.ndarray, np.ndarray]  # scores, trigram sums, hashes of the words
Parameters = tuple[int, ...]  # the fields of language_detector.DetectionParameters

compiled = njit(cache=True, nogil=True)
# For functions that allocate nothing: reference counting would take a third of their time.
compiled_without_refcounts = njit(cache=True, nogil=True, _nrt=False)
inlined = njit(inline="always")


@inlined
def extend_hash(hashed: int, point: int) -> int:
    product = (uint64(hashed) ^ uint64(point) << uint64(8)) * HASH_FACTOR
    return product ^ product >> uint64(32)


@inlined
def _add_weights(features: Features, hashed: int, scores: np.ndarray) -> bool:
    """Add a feature's weights to `scores`, and return whether the table has the feature."""
    bucket_starts, entries = features
    bucket, checksum = hashed >> uint64(64 - BUCKET_BITS), hashed & uint64(0xFFFF)
    is_present = False
    for index in range(bucket_starts[bucket], bucket_starts[bucket + uint64(1)]):
        entry = uint64(entries[index])
        if entry >> uint64(16) == checksum:
            scores[entry >> uint64(8) & uint64(0xFF)] += int64(entry & uint64(0xFF))
            is_present = True
    return is_present


@inlined
def _hash_word(codes: np.ndarray, start: int, end: int) -> int:
    """Return 0 for a token that is overlong, has a digit, or is elongated, as "goood" is."""
    if end - start > MAX_WORD_LENGTH:
        return uint64(0)
    hashed, previous, run_length = uint64(WORD_SEED), -1, 0
    for index in range(start, end):
        point = int64(codes[index] & CODE_POINT)
        run_length = run_length + 1 if point == previous else 1
        if ord("0") <= point <= ord("9") or (run_length == 3 and point < FIRST_NON_LATIN):
            return uint64(0)
        hashed, previous = extend_hash(hashed, point), point
    return hashed


@compiled_without_refcounts
def _add_trigram_scores(
    codes: np.ndarray, start: int, end: int, features: Features, cap: int, workspace: Workspace
) -> None:
    """Add `cap` for the language that fits the trigrams best, and less for the others."""
    scores, sums, _ = workspace
    for language in range(len(sums)):
        sums[language] = 0
    first, second = int64(0), int64(codes[start] & CODE_POINT)
    for index in range(start + 1, end + 1):
        third = int64(codes[index] & CODE_POINT) if index < end else int64(0)
        hashed = extend_hash(extend_hash(extend_hash(TRIGRAM_SEED, first), second), third)
        _add_weights(features, hashed, sums)
        first, second = second, third
    best_sum = 0
    for language in range(len(sums)):
        best_sum = max(best_sum, sums[language])
    for language in range(1, len(sums)):
        scores[language] += max(0, cap - (best_sum - sums[language]))


@compiled_without_refcounts
def _score_tokens(
    codes: np.ndarray,
    start: int,
    ends: np.ndarray,
    features: Features,
    parameters: Parameters,
    workspace: Workspace,
) -> tuple[int, int]:
    """Write each language's score for the first distinct words into the workspace.

    The tokens in `codes` begin at `start`, and end at `ends`. Return the best token kind, and the
    number of words.
    """
    trigram_cap, unidentified_known, unidentified_unknown, _, _, _, _ = parameters
    scores, _, word_hashes = workspace
    for language in range(len(scores)):
        scores[language] = 0
    best_kind, word_count, unknown_count = NOT_A_WORD, 0, 0
    for token in range(len(ends)):
        token_start, end = start, int64(ends[token])
        start = end
        while token_start < end - 1 and codes[token_start] & SPACE:
            token_start += 1
        first = int64(codes[token_start] & CODE_POINT)
        is_latin = ord("a") <= first <= ord("z") or 0xDF <= first < 0x2B0
        if not is_latin and first < FIRST_NON_LATIN:
            continue
        hashed = _hash_word(codes, token_start, end)
        is_skipped = hashed == 0
        for earlier in range(word_count):
            is_skipped |= word_hashes[earlier] == hashed
        if is_skipped:
            continue
        if not is_latin:
            script_hash = extend_hash(SCRIPT_SEED, first >> SCRIPT_BLOCK_BITS)
            if not _add_weights(features, script_hash, scores):
                continue  # a symbol or an emoji
            best_kind = KNOWN_WORD

        if _add_weights(features, hashed, scores):
            scores[UNIDENTIFIED_INDEX] += unidentified_known
            best_kind = KNOWN_WORD
        else:
            unknown_count += 1
            if unknown_count <= MAX_TRIGRAM_WORDS:
                _add_trigram_scores(codes, token_start, end, features, trigram_cap, workspace)
            else:
                typical_score = 2 * trigram_cap // 3 if is_latin else trigram_cap
                for language in range(UNIDENTIFIED_INDEX + 1, len(scores)):
                    scores[language] += typical_score
            scores[UNIDENTIFIED_INDEX] += unidentified_unknown
            best_kind = max(best_kind, UNKNOWN_WORD)
        word_hashes[word_count] = hashed
        word_count += 1
        if word_count == MAX_WORDS:
            break
    return best_kind, word_count


@compiled_without_refcounts
def _cache_token(
    token_id: int,
    vocabulary: tuple[np.ndarray, np.ndarray],
    cache: tuple[np.ndarray, np.ndarray],
    features: Features,
    priors: np.ndarray,
    supported: np.ndarray,
    parameters: Parameters,
    workspace: Workspace,
) -> None:
    """Store a token's kind, and each supported language's lead over the best other language.

    Threads may share the cache, since they write equal values and write the kind last.
    """
    points, offsets = vocabulary
    token_kinds, token_margins = cache
    scores, _, _ = workspace
    start, ends = int64(offsets[token_id - 1]), offsets[token_id : token_id + 1]
    kind, _ = _score_tokens(points, start, ends, features, parameters, workspace)
    for language in range(len(scores) if kind != NOT_A_WORD else 0):
        scores[language] += priors[language] // 2
    first_rival = 0
    for index in range(1, len(supported)):
        if supported[index] == UNIDENTIFIED_INDEX:
            first_rival = UNIDENTIFIED_INDEX + 1
    for index in range(len(supported)):
        best_other = 0
        for language in range(first_rival, len(scores)):
            if language != supported[index]:
                best_other = max(best_other, scores[language])
        margin = scores[supported[index]] - best_other
        if -SMALL_DEFICIT < margin < 0:
            margin //= 3  # each token trails a different language, so these rarely add up
        token_margins[index, token_id] = max(-127, min(margin, 127))
    token_kinds[token_id] = kind


@compiled_without_refcounts
def _select_language(
    scores: np.ndarray,
    kind: int,
    word_count: int,
    priors: np.ndarray,
    supported: np.ndarray,
    parameters: Parameters,
) -> int:
    """Return an unsupported language only if it leads by `rejection_margin`.

    Otherwise return the best supported language, unless it trails by over `tolerance`.
    """
    _, _, _, naming_bonus, rejection_margin, tolerance, _ = parameters
    named, named_score = 1, scores[1] + priors[1]
    for language in range(2, len(scores)):
        if scores[language] + priors[language] > named_score:
            named, named_score = language, scores[language] + priors[language]
    unidentified_score = scores[UNIDENTIFIED_INDEX] + priors[UNIDENTIFIED_INDEX]
    has_named_cluster = named_score + naming_bonus * word_count >= unidentified_score

    best_supported, supported_score, is_named_supported = UNDETECTED, -(1 << 30), False
    for language in supported:
        if scores[language] + priors[language] > supported_score:
            best_supported, supported_score = language, scores[language] + priors[language]
        is_named_supported |= language == named
    lead = max(named_score, unidentified_score) - supported_score
    if word_count and lead >= rejection_margin:
        return named if has_named_cluster and not is_named_supported else UNIDENTIFIED_INDEX
    if kind != KNOWN_WORD:
        return UNDETECTED
    if has_named_cluster and is_named_supported:
        return named
    return best_supported if lead <= tolerance else UNDETECTED


@compiled
def detect_languages(
    data: np.ndarray,
    offsets: np.ndarray,
    tables: Tables,
    longest_folding: int,
    ids: np.ndarray,
    id_offsets: np.ndarray,
    unknown_share: np.ndarray,
    vocabulary: tuple[np.ndarray, np.ndarray],
    cache: tuple[np.ndarray, np.ndarray],
    features: Features,
    priors: np.ndarray,
    supported: np.ndarray,
    parameters: Parameters,
) -> np.ndarray:
    """Return int8 [rows]: each text's index among the table's languages, or UNDETECTED.

    Most texts are decided from their token ids alone: the sum of a supported language's cached
    margins is a conservative estimate of its lead.
    Only the other texts are scanned again.
    """
    _, _, _, _, _, tolerance, unknown_penalty = parameters
    token_kinds, token_margins = cache
    detected = np.empty(len(unknown_share), np.int8)
    scores = np.empty(len(priors), np.int32)
    workspace = scores, np.empty(len(priors), np.int32), np.empty(MAX_WORDS, np.uint64)
    for row in range(len(detected)):
        start = uint64(id_offsets[row])
        end = uint64(min(id_offsets[row + 1], id_offsets[row] + MAX_CACHED_TOKENS))
        min_margin = unknown_share[row] * int64(end - start) * unknown_penalty - tolerance
        detected[row] = UNDETECTED
        for index in range(len(supported)):
            if index and supported[index] == UNIDENTIFIED_INDEX:
                continue  # the second pass may name the language
            best_kind, margin = NOT_A_WORD, 0
            for token in range(start, end):
                token_id = uint64(ids[token])
                if token_kinds[token_id] == UNCACHED:
                    _cache_token(
                        int64(token_id),
                        vocabulary,
                        cache,
                        features,
                        priors,
                        supported,
                        parameters,
                        workspace,
                    )
                best_kind = max(best_kind, token_kinds[token_id])
                margin += token_margins[index, token_id]
            if (best_kind == KNOWN_WORD) & (margin >= min_margin):
                detected[row], min_margin = supported[index], margin + 1

    scratch = allocate_scratch(offsets, longest_folding)
    folded, _, token_ends = scratch
    for row in range(len(detected)):
        if detected[row] == UNDETECTED and id_offsets[row + 1] > id_offsets[row]:
            token_count, _ = scan_text(data[offsets[row] : offsets[row + 1]], tables, scratch)
            ends = token_ends[1 : token_count + 1]
            kind, word_count = _score_tokens(
                folded, int64(0), ends, features, parameters, workspace
            )
            detected[row] = _select_language(
                scores, kind, word_count, priors, supported, parameters
            )
    return detected
