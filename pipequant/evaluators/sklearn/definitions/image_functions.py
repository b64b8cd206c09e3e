"""In a pipeline for images, a plain function gets one image at a time, and gives an image or its features."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from pipequant.data.images import ImageRef
from pipequant.evaluators.sklearn.definitions.definition import Definition, Steps, links
from pipequant.features import Augment, Extractor, ImageFunction, ImageStep, PerImage

_GIVES_IMAGES = ImageStep | Augment
_TAKES_IMAGES = _GIVES_IMAGES | Extractor


def per_image(steps: Steps, example: ImageRef | None) -> Steps:
    """The steps with their functions wrapped, as far as images reach.

    A function gives an image if an extractor or an image step follows it. If only another function does,
    its result for the `example` decides.
    """
    wrapped, names = dict(steps), list(steps)
    for index, step in enumerate(names):
        later = [own for name in names[index + 1 :] for own in steps[name].values()]
        is_followed = any(isinstance(link, _TAKES_IMAGES) for own in later for link in links(own.template))
        following = steps[names[index + 1]].values() if later else ()
        probe = example if any(own.leads_with_function for own in following) else None
        wrapped[step] = {name: _wrapped(own, is_followed, probe) for name, own in steps[step].items()}
        if not any(
            all(isinstance(link, _GIVES_IMAGES) for link in links(own.template))
            for own in wrapped[step].values()
        ):
            break
    return wrapped


def _wrapped(definition: Definition, is_followed: bool, probe: ImageRef | None) -> Definition:
    chain, swaps = links(definition.template), {}
    for place, link in enumerate(chain):
        if type(link) is FunctionTransformer and (place or definition.leads_with_function):
            gives_image = is_followed or any(isinstance(later, _TAKES_IMAGES) for later in chain[place + 1 :])
            if not gives_image and probe and len(chain) == 1:
                gives_image = _returns_an_image(definition.example(), probe)
            swaps[id(link)] = (ImageFunction if gives_image else PerImage)(link.func, link.kw_args)
        if not isinstance(swaps.get(id(link), link), _GIVES_IMAGES):
            break

    def swapped(estimator: Any) -> Any:
        if isinstance(estimator, Pipeline):
            return type(estimator)([(name, swapped(step)) for name, step in estimator.steps])
        return swaps.get(id(estimator), estimator)

    return (
        replace(definition, template=swapped(definition.template), leads_with_function=False)
        if swaps
        else definition
    )


def _returns_an_image(transformer: FunctionTransformer, image: ImageRef) -> bool:
    try:
        [edited] = ImageFunction(transformer.func, transformer.kw_args).transform([image])
        return min(edited.pixels().shape[:2]) > 1
    except Exception:  # if the function itself is at fault, its rows will say so
        return False
