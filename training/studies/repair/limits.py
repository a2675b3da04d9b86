"""The limits on harm during training, and the merit of a step. Nothing here imports torch."""

ANSWERS, KNOWLEDGE, DRIFT = "answers", "knowledge", "drift"
HARMFUL = -1.0  # no step outside the limits has more merit, and every step within them has
_KNOWLEDGE_KEPT, _DRIFT_ALLOWED = 0.8, 0.5


def is_within_limits(scores: dict[str, float], before: dict[str, float]) -> bool:
    """Harm is a change for the worse from the model as it came. The margins allow for a small sample."""
    forgot = scores.get(KNOWLEDGE, 1) < _KNOWLEDGE_KEPT * before.get(KNOWLEDGE, 0)
    return not forgot and scores[DRIFT] <= max(before[DRIFT], _DRIFT_ALLOWED)


def merit(scores: dict[str, float], before: dict[str, float]) -> float:
    """Any step within the limits on harm beats any step outside them."""
    return scores.get(ANSWERS, 0) - 2 * (not is_within_limits(scores, before))
