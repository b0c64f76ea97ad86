"""The models that are compared when none are named."""

from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.estimators.registry import FAMILIES


def default_estimators(
    is_classes: bool, as_given: tuple[str, ...] = (), is_paper: bool = False
) -> dict[str, Any]:
    encoder, ours = TableEncoder(use=as_given or None), {}
    for family in FAMILIES:
        kind = family.estimator(is_classes)
        make = getattr(kind, "from_paper", kind) if is_paper else kind
        ours[family.name] = make(encoder=encoder)
    linear = (
        LogisticRegression(max_iter=1000)
        if is_classes
        else RidgeCV([10.0**k for k in range(-3, 4)])
    )
    trees = HistGradientBoostingClassifier() if is_classes else HistGradientBoostingRegressor()
    return ours | {
        "linear": make_pipeline(encoder, StandardScaler(), linear),
        "boosted trees": make_pipeline(encoder, trees),
    }
