"""A fitted model after one more batch. Its layer stays frozen, so only its sums change."""

from contextlib import suppress
from itertools import starmap

from stable_elm._runtime.checks import check_integer
from stable_elm._runtime.values import changed
from stable_elm.data.batch import NoRowsError
from stable_elm.data.dataset import Dataset
from stable_elm.data.domain.known_range import warn_of_drift
from stable_elm.models.fitted import Fitted
from stable_elm.models.predictor import Predictor


def updated(old: Fitted, data: Dataset, block_size: int) -> Fitted:
    batch, targets, predictors, bounds = data.batch, data.targets, old.predictors, old.bounds
    if not data.stated.is_derived:  # a plant names its own signals, when they leave their range
        warn_of_drift(old.inputs, old.frozen_on, batch.summary)
    if bounds:
        bounds.check(batch.target_range, targets)
        bounds = bounds.lifted(batch.target_range[0])
    if targets.width > old.targets.width:
        predictors = tuple(p.with_classes(targets) for p in predictors)
    if block_size != predictors[0].read_out.state.block_size:
        check_integer("block_size", block_size, 1)
        predictors = tuple(predictor.with_block_size(block_size) for predictor in predictors)

    def learned(target: int, predictor: Predictor) -> Predictor:
        with suppress(NoRowsError):
            rows = batch
            if data.unmeasured:
                rows = data.unmeasured.batch_of(batch, target, data.stated.sample_size)
            return predictor.learn(rows.shifted(-old.level.offset) if old.level else rows)
        return predictor

    remembered = None
    if batch.forgetting != 1 or old.remembered:
        remembered = (old.remembered or old.seen).faded(batch.fade).merge(batch.aged_summary)
    return changed(
        old,
        **data.schema,
        predictors=tuple(starmap(learned, enumerate(predictors))),
        remembered=remembered,
        bounds=bounds,
        profile=old.profile.after(batch, old.inputs.spans),
    )
