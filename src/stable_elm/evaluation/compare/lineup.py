"""The models that a comparison knows by name, and those that it runs when none are named."""

from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.estimators.registry import BY_FLAG, FAMILIES

_TITLES = {flag: family.title for flag, family in BY_FLAG.items()}
_TITLES |= {"linear": "linear", "trees": "boosted trees"}
DEFAULT_MODELS = (*(family.name for family in FAMILIES), "linear", "boosted trees")


def flag_of(name: str) -> str:
    """From a model's title, such as "OP-ELM", or its ``--model``, in any case."""
    for flag, title in _TITLES.items():
        if name.lower() in (flag, title.lower()):
            return flag
    raise ValueError(f"No model is named {name!r}. The names are {', '.join(_TITLES.values())}.")


def title_of(name: str) -> str:
    return _TITLES[flag_of(name)]


def named_estimator(
    name: str, is_classes: bool, as_given: tuple[str, ...] = (), is_paper: bool = False
) -> Any:
    encoder, flag = TableEncoder(use=as_given or None), flag_of(name)
    if flag in BY_FLAG:
        return BY_FLAG[flag].estimator(is_classes, is_paper, encoder=encoder)
    if flag == "trees":
        trees = HistGradientBoostingClassifier() if is_classes else HistGradientBoostingRegressor()
        return make_pipeline(encoder, trees)
    penalties = [10.0**k for k in range(-3, 4)]
    linear = LogisticRegression(max_iter=1000) if is_classes else RidgeCV(penalties)
    return make_pipeline(encoder, StandardScaler(), linear)
