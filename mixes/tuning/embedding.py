"""Embedding a pool's rows for the teacher, within its share of the budget."""

from collections.abc import Iterator

import numpy as np

from synth.data.cache import disk_cache, key_of
from synth.data.columns import MEASURED, Array
from synth.data.digest import digest
from synth.engine.processes import current
from synth.models.embedder import Embedder
from synth.models.embedding import Embedding, kind_of, usual_side

from ..shares import mix_keys
from .budget import Budget
from .pool import Pool
from .teacher import Teacher

TEACHER_SHARE, FIRST_ROWS, MOST_LABELLED = 0.4, 128, 5000


def embedded_teacher(
    stage: Embedding, pool: Pool, budget: Budget, device: str
) -> tuple[Teacher | None, list[str]]:
    """The teacher, unless time ran out before it had the labelled rows, and any remark.

    Labelled rows come first, then unlabelled ones, then generated ones. Test rows are never embedded.
    """
    generated = np.concatenate([pool.real[:0], *(rows for _, rows in pool.generated)])
    real, *others = (
        rows[np.argsort(mix_keys(pool.rows.subset(rows), stage.seed))] if len(rows) else rows
        for rows in (pool.real, pool.validation, pool.unlabelled, generated)
    )
    order = np.concatenate([real[:MOST_LABELLED], *others[:2], real[MOST_LABELLED:], others[2]])
    if stage.has_vectors:
        parts = [(dataset, stage.rows_to_embed(rows)) for dataset, rows in pool.parts(order)]
        vectors, about = stage.embed(parts, device)
        return Teacher(np.sort(order), np.concatenate(vectors), about), []
    sizes, processes = pool.rows.take(order, ["media", *MEASURED]), current()
    embedder = Embedder(kind_of([sizes]), stage.embedder, device, usual_side([sizes], stage.embedder))

    def embed(positions: Array) -> Iterator[Array]:
        for dataset, rows in pool.parts(positions):
            yield embedder.embed(
                dataset, stage.rows_to_embed(rows), stage.batch_size, stage.workers, processes
            )

    def affordable() -> list[int]:
        """Each batch is sized by the speed of the last, and is at most three times all before it."""
        done, size = 0, FIRST_ROWS
        while size > 0 and done < len(order):
            start = budget.spent
            count = sum(map(len, embed(order[done : done + size])))
            rate, done = count / max(budget.spent - start, 1e-3), done + count
            fitting = int(rate * (TEACHER_SHARE * budget.seconds - budget.spent))
            size = processes.on_main(lambda: min(fitting, 3 * done))  # noqa: B023
        return [done]

    key = digest(
        "teacher",
        [d.fingerprint for d in pool.datasets],
        embedder.model.revision,
        key_of(order),
        budget.seconds,
    )
    [count] = map(int, disk_cache("answers", key, affordable, processes))
    late = f"In {TEACHER_SHARE:.0%} of the budget, the teacher embedded only {count:,} of {len(order):,} rows"
    if count < len(real[:MOST_LABELLED]):
        return None, [f"{late}, so it was not used. Run this again with a larger --budget."]
    teacher = Teacher(
        np.sort(order[:count]), np.concatenate([*embed(order[:count])]), embedder.model.model_dump()
    )
    return teacher, [f"{late}. A larger --budget lets it label the rest."] * (count < len(order))
