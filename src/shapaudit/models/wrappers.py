"""What can be told of a model object, and of those inside it, without importing its library."""

from typing import Any

_MEMBERS = ("regressor_", "estimators_", "estimator_", "calibrated_classifiers_")


def libraries(model: Any) -> list[str]:
    """Return the packages that define the model's class and its ancestors."""
    return list(dict.fromkeys(kind.__module__.partition(".")[0] for kind in type(model).__mro__))


def kind_of(step: Any) -> str:
    """Return the name of the class of `step` if it is scikit-learn's own, else nothing."""
    kind = type(step)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else ""


def steps_of(model: Any) -> list[Any]:
    """Flatten nested pipelines, searches and frozen estimators."""
    if kind_of(model) == "Pipeline":
        named = (step for _, step in model.steps if not isinstance(step, str | None))
        return [inner for step in named for inner in steps_of(step)] or [model]
    if kind_of(model) == "FrozenEstimator":
        return steps_of(model.estimator)
    if kind_of(model).endswith("SearchCV") and hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_)
    return [model]


def is_xgboost(model: Any) -> bool:
    """Tell whether `model` is XGBoost's, or a pipeline that ends in one."""
    return "xgboost" in libraries(steps_of(model)[-1])


def members(model: Any) -> list[Any]:
    """Return a bound method's owner, and the first model that a wrapper passes its input to."""
    owner = getattr(model, "__self__", model)
    found = [] if owner is model else [owner]
    *before, last = steps_of(owner)
    if kind_of(last) and not before and hasattr(last, "feature_names_in_"):
        inner: Any = next((vars(last)[name] for name in _MEMBERS if name in vars(last)), None)
        inner = inner[0] if isinstance(inner, list) else inner
        inner = inner.estimator if kind_of(inner) == "_CalibratedClassifier" else inner
        if hasattr(inner, "feature_names_in_"):
            found.append(inner)
    return found


def labels_of(model: Any) -> list[str]:
    """Return a classifier's classes as text. A regressor has none."""
    classes: Any = getattr(model, "classes_", None)
    return [str(label) for label in classes] if hasattr(classes, "__len__") else []


def classes_of(model: Any) -> tuple[str, str] | None:
    """Return the two classes of a binary classifier, or of the owner of its method."""
    labels = labels_of(getattr(model, "__self__", model))
    return (labels[0], labels[1]) if len(labels) == 2 else None
